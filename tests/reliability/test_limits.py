"""Past a limit comes a quick, clear refusal. Below them, large things work."""

import json
import os
import subprocess
import zlib
from pathlib import Path

import pytest

from support.agent import catalog, res
from support.mock_server import ONCE, Answer, failure
from support.scale import figure, scaled

GIB = 1 << 30
# The long form tries the defaults. An agent that read on would meet the cap on its memory or its processor time.
CAPPED = ["prlimit", f"--data={scaled(200 << 20, 3 * GIB // 2)}", "--cpu=60"]
LOWERED = scaled([f"--max_{name}=1m" for name in ("catalog_size", "response_size", "command_output")], [])


def nested(depth):
    return "[" * depth + '"a"' + "]" * depth


@pytest.fixture(scope="module")
def bomb():
    """Four GiB of spaces. After a full flush, each block packs to the same bytes."""
    packer, block = zlib.compressobj(wbits=31), b" " * (1 << 20)
    first, other = (packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return Answer(first + other * 4095, headers={"Content-Encoding": "gzip"})


@pytest.mark.parametrize(
    ("endpoint", "setting"), [("catalog", "max_catalog_size"), ("file_metadatas", "max_response_size")]
)
def test_a_reply_that_unpacks_to_too_much(host, mock_server, bomb, endpoint, setting):
    mock_server.persistent[endpoint] = bomb
    assert f"bytes ({setting})" in host.run(*ONCE, *LOWERED, prefix=CAPPED).expect(1).output
    assert len(mock_server.asked(endpoint)) == 1 and mock_server.reports()[0]["status"] == "failed"


def test_a_catalog_file_that_is_too_large_or_endless(host):
    with open(host.files / "large", "w") as large:
        large.truncate(4 * GIB)
    for path in (host.files / "large", "/dev/zero"):
        assert "(max_catalog_size)" in host.run("apply", "--catalog", path, *LOWERED, prefix=CAPPED).expect(1).output


@pytest.mark.parametrize(
    ("depth", "limit", "is_refused"),
    [(100, None, False), (101, None, True), (120, 120, False), (4, 3, True), (1_000_000, None, True)],
)
def test_nesting_in_a_catalog(host, depth, limit, is_refused):
    path = host.files / "catalog"
    path.write_text(json.dumps(catalog(res("Notify", "a", message="@"))).replace('"@"', nested(depth)))
    run = host.run("apply", "--catalog", path, *[f"--max_nesting={limit}"] * bool(limit), prefix=CAPPED)
    assert ("levels (max_nesting)" in run.expect(int(is_refused)).output) == is_refused


@pytest.mark.parametrize("depth, limit, is_refused", [(900, None, False), (100_000, None, True), (1500, 2000, False)])
def test_classes_within_classes(host, depth, limit, is_refused):
    classes = [res("Class", f"C{n}", within=f"Class[C{n - 1}]" if n else "Class[Main]") for n in range(depth)]
    innermost = res("File", host.files / "a", content="a", within=f"Class[C{depth - 1}]")
    run = host.apply(*classes, innermost, flags=[f"--max_containment={limit}"] * bool(limit), prefix=CAPPED)
    assert ("containers (max_containment)" in run.expect(1 if is_refused else 2).output) == is_refused
    assert (host.files / "a").exists() != is_refused


def test_command_output(host):
    flood = f"/usr/bin/head -c {scaled(GIB // 4, 4 * GIB)} /dev/zero"
    checked = res("File", host.files / "a", content="a", validate_cmd=f"{flood} %")
    run = host.apply(checked, res("Exec", flood), flags=LOWERED, prefix=CAPPED).expect(6)
    assert "bytes (max_command_output)" in run.output and not (host.files / "a").exists()
    assert host.events()[f"Exec[{flood}]"][0]["status"] == "success"


def test_external_facts(host):
    directory = host.state / "vardir/facts.d"
    directory.mkdir(parents=True)
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
    files = {
        "flood": (f"#!/bin/sh\nhead -c {GIB // 4} /dev/zero", "bytes (max_fact_output)"),
        "large.txt": ("", "bytes (max_fact_output)"),
        "deep.json": (f'{{"a": {nested(101)}}}', "levels (max_nesting)"),
        "deeper.json": (nested(1_000_000), "recursion limit"),
        "deeper.yaml": ("- " * 1_000_000, "nested too deeply"),
        "aliases.yaml": ("a0: &a0 x\n" + aliases, "too large once its aliases are expanded"),
    }
    for name, (content, _) in files.items():
        (directory / name).write_text(content)
        (directory / name).chmod(0o755)
    os.truncate(directory / "large.txt", 4 * GIB)
    (directory / "sound.txt").write_text("role=web")
    lines = host.run("facts", "show", "role", prefix=CAPPED).expect(0).output.splitlines()
    assert '  "role": "web"' in lines
    assert not [
        name for name, (_, cause) in files.items() if not any(f"/{name}:" in it and cause in it for it in lines)
    ]


def test_nesting_in_facter_conf(host, mount):
    for directory in ("/etc/facter", "/etc/puppetlabs/facter"):
        mount("-t", "tmpfs", "facter", directory)
    for text in ("a : " + nested(100_000), "a." * 200 + "a : 1", "a." * 100_000 + "a : 1"):
        Path("/etc/facter/facter.conf").write_text(text)
        output = host.run("facts", "show", "kernel", prefix=CAPPED).expect(0).output
        assert ("nest" in output) == (len(text) > 1000)


def peak_of(host, *resources, flags=(), code=2):
    """In MiB."""
    host.apply(*resources, flags=flags, prefix=["time", "-qf%M", "-o", host.state / "peak"], timeout=900).expect(code)
    return int((host.state / "peak").read_text()) / 1024


def test_a_chain_of_resources(host):
    count = scaled(1000, 100_000)
    chain = [res("Anchor", n, subscribe=f"Anchor[{n + 1}]") for n in range(count)]
    chain[0] = res("Exec", f"/bin/touch {host.files}/reached", refreshonly=True, subscribe="Anchor[1]")
    peak = peak_of(host, *chain, res("Anchor", count, subscribe="Notify[start]"), res("Notify", "start"))
    assert (host.files / "reached").exists()
    figure(f"a refresh along a chain of {count} resources: {peak:.0f} MiB")


def test_a_tree_1000_directories_deep(host):
    """Its paths are longer than PATH_MAX."""
    source, copy, tidied = host.files / "source", host.files / "copy", host.files / "tidied"
    source.mkdir()
    directory = os.open(source, os.O_RDONLY)
    for _ in range(1000):
        os.mkdir("deep", dir_fd=directory)
        above, directory = directory, os.open("deep", os.O_RDONLY, dir_fd=directory)
        os.close(above)
    os.close(os.open("leaf", os.O_CREAT, dir_fd=directory))
    os.close(directory)

    def found(*tests):
        return len(subprocess.check_output(["find", *tests, "-printf", "."]))

    try:
        few_descriptors = {"prefix": ["prlimit", "--nofile=256"], "timeout": 900}
        host.apply(res("File", copy, source=source, recurse=True, mode="0640"), **few_descriptors).expect(2)
        assert (found(copy, "-perm", "750"), found(copy, "-name", "leaf", "-perm", "640")) == (1001, 1)
        source.rename(tidied)
        purge = res("File", copy, ensure="directory", recurse=True, purge=True, force=True)
        host.apply(purge, res("Tidy", tidied, recurse=True, rmdirs=True), **few_descriptors).expect(2)
        assert found(host.files) == 2
    finally:
        subprocess.run(["rm", "-rf", host.files], check=True)


@pytest.mark.parametrize("origin", ["local", "web"])
def test_a_large_source_streams(host, origin):
    size, source, target = scaled(96 << 20, 2 * GIB), host.files / "source", host.files / "target"
    with open(source, "wb") as file:
        file.seek(size - 3)
        file.write(b"end")
    target.write_text("old")
    os.utime(target, (0, 0))
    command = ["python3", "-um", "http.server", "--bind", "127.0.0.1", "0"]
    with subprocess.Popen(command, cwd=host.files, stdout=subprocess.PIPE, text=True) as web:
        try:
            address = source if origin == "local" else f"http://127.0.0.1:{web.stdout.readline().split()[5]}/source"
            # Hashing is slow in a debug build.
            wanted = res("File", target, source=address, checksum=scaled("mtime", "sha256"))
            peak = peak_of(host, wanted, flags=["--show_diff"])
        finally:
            web.kill()
    subprocess.run(["cmp", source, target], check=True)
    target.unlink()
    assert peak < 50
    figure(f"a {origin} source of {size >> 20} MiB: {peak:.0f} MiB")


def test_a_plugin_and_a_backup_to_the_server_are_streamed(host, mock_server):
    def peak(size):
        (path := host.files / "large").write_bytes(bytes(size))
        mock_server.files["production"] = {"plugins/large.bin": bytes(size)}
        mock_server.transient["file_bucket_file"] = [failure(404), failure(503), Answer()]
        mock_server.serve(res("Filebucket", "main", path=False), res("File", path, content="small", backup="main"))
        host.run("--test", prefix=["/usr/bin/time", "--format=%M", "--output", host.files / "peak"]).expect(2)
        assert mock_server.asked("file_bucket_file")[-1].body == bytes(size)
        return int((host.files / "peak").read_text().split()[-1]) << 10

    assert peak(12 << 20) - peak(1) < 6 << 20
