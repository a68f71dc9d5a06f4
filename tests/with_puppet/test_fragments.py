"""A concat file fares as its fragments do, and reads them in its own turn."""

import pytest

from support.agent import res
from support.plugins import TrialHost, deferred


@pytest.fixture
def host(tmp_path):
    return TrialHost(tmp_path / "ragent").use(tmp_path / "ragent/files")


def fragment(host, **more):
    return res("Concat_fragment", "tls", **{"target": host.files / "conf", "content": "new"} | more)


def ways_to_wait(host, command):
    def step(**more):
        return res("Exec", "step", command=command, **more)

    holder = res("Class", "Holder", within="Stage[main]", require="Concat_file[conf]")
    return {
        "require": [step(), fragment(host, require="Exec[step]")],
        "before": [step(before="Concat_fragment[tls]"), fragment(host)],
        "define": [step(), res("A::B", "b", require="Exec[step]"), fragment(host, within="A::B[b]")],
        "class": [step(before="Class[C]"), res("Class", "C", within="Stage[main]"), fragment(host, within="Class[C]")],
        "after the file too": [step(before="Class[Holder]"), holder, fragment(host, within="Class[Holder]")],
    }


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("way", ["require", "before", "define", "class", "after the file too"])
def test_the_file_waits_for_what_a_fragment_waits_for(host, way, is_declared):
    conf = host.files / "conf"
    conf.write_text("old")
    file = [res("Concat_file", "conf", path=conf), *[res("File", conf, ensure="file")] * is_declared]
    host.apply(*file, *ways_to_wait(host, "/bin/false")[way]).expect(4)
    assert conf.read_text() == "old" and f"File[{conf}]" in host.skipped()
    host.apply(*file, *ways_to_wait(host, f"/bin/grep -q old {conf}")[way]).expect(2)
    assert conf.read_text() == "new"


@pytest.mark.parametrize("fault", [dict(oder="20"), dict(order="a/b"), dict(content=deferred("no_such_function"))])
def test_an_invalid_fragment_fails_the_file(host, fault):
    conf = host.files / "conf"
    host.apply(res("Concat_file", conf), fragment(host, **fault), flags=["--no-preprocess_deferred"]).expect(4)
    assert not conf.exists()


def test_a_fragment_that_waits_for_nothing_leaves_the_file_in_its_place(host):
    reader = res("Exec", f"/bin/grep -q new {host.files}/conf")
    host.apply(res("Concat_file", host.files / "conf"), reader, fragment(host)).expect(2)


def test_files_whose_fragments_wait_for_each_others_dependents_are_both_written(host):
    resources = []
    for own, other in ("ab", "ba"):
        resources += [
            res("Concat_file", own, path=host.files / own),
            res("Notify", own, require=f"Concat_file[{own}]"),
            res("A::B", own, require=f"Notify[{other}]"),
            res("Concat_fragment", own, target=own, content=own, within=f"A::B[{own}]"),
        ]
    host.apply(*resources).expect(2)
    assert [(host.files / name).read_text() for name in "ab"] == ["a", "b"]


def test_deferred_values_are_those_of_the_files_turn(host):
    d, after = host.files, "Exec[write]"
    (d / "source").mkdir()
    (d / "source/a").touch()
    for name, stale in [("value", "stale"), ("mode", "0644")]:
        (d / name).write_text(stale)
    value, mode = (deferred("trial::read", str(d / name)) for name in ("value", "mode"))
    host.apply(
        res("Concat_file", d / "conf", mode=mode, require=after),
        res("File", d / "tree", source=d / "source", recurse=True, mode=mode, require=after),
        res("Concat_file", d / "other"),
        res("Concat_fragment", "waits", target=d / "other", content=value, require=after),
        res("Exec", "write", command=f"/bin/sh -c 'printf fresh >{d}/value; printf 0600 >{d}/mode'"),
        fragment(host, content=value),
        flags=["--no-preprocess_deferred"],
    ).expect(2)
    assert [(d / name).read_text() for name in ("conf", "other")] == ["fresh", "fresh"]
    assert [(d / name).stat().st_mode & 0o777 for name in ("conf", "tree/a")] == [0o600, 0o600]


def test_large_sources_are_joined_whole(host):
    parts = [bytes([65 + number]) * (3 << 20) for number in range(3)]
    for number, part in enumerate(parts):
        (host.files / str(number)).write_bytes(part)
    fragments = [res("Concat_fragment", n, target="conf", source=host.files / str(n)) for n in range(3)]
    resources = res("Concat_file", "conf", path=host.files / "conf", ensure_newline=True), *fragments
    host.apply(*resources).expect(2)
    assert (host.files / "conf").read_bytes() == b"\n".join([*parts, b""])
    host.apply(*resources).expect(0)


def test_a_declared_file_is_held_back_with_its_concat_file(host):
    conf = host.files / "conf"
    held = res("Concat_file", conf, require="Exec[/bin/false]")
    host.apply(res("File", conf, ensure="file"), held, fragment(host), res("Exec", "/bin/false")).expect(4)
    assert not conf.exists()


def test_json_may_have_comments_and_a_fault_is_named_by_its_line(host):
    file = res("Concat_file", host.files / "conf", format="json")
    host.apply(file, fragment(host, content='// one\n{"a": /* two */ "http://b"}')).expect(2)
    assert (host.files / "conf").read_text() == '{"a":"http://b"}'
    assert "not valid JSON at line 2" in host.apply(file, fragment(host, content='{\n"a": ,}')).expect(4).output
