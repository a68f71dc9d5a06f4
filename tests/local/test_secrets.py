"""A sensitive value shows in no output and in none of the agent's own files, however its resource fares."""

import hashlib
import re
from pathlib import Path

import pytest

from support.agent import res

CANARY = "canary7Hq2"
TALKATIVE = ["--debug", "--show_diff", "--graph", "--summarize", "--server_retries=1"]
PRINT = "/bin/sh -c 'echo $0 | rev; exit 1' " + CANARY


def secret(kind, title, /, **parameters):
    """Marks every parameter that holds the canary."""
    return res(kind, title, sensitive=[name for name in parameters if CANARY in str(parameters[name])], **parameters)


def every_type(value):
    wrapped = {"__ptype": "Sensitive", "__pvalue": value}
    return [
        secret("File", "/srv/content", content=value, audit="all"),
        res("File", "/srv/wrapped", content=wrapped),
        secret("File", "/srv/refused", content=value, validate_cmd="/bin/sh -c 'rev %; false'"),
        secret("File", "/srv/validator", content="a", validate_cmd=f"{PRINT} %"),
        secret("File", "/srv/web", source=f"http://me:{value}@127.0.0.1:9/{value}/"),
        secret("File", "/srv/local", source=f"file:///srv//{value}", recurse=True),
        secret("File", "/srv/invalid", ensure="file", mode=value),
        res("Concat_file", "/srv/joined"),
        secret("Concat_fragment", "part", target="/srv/joined", content=value),
        secret("Concat_file", "/srv/joined_validator", validate_cmd=f"{PRINT} %"),
        res("Concat_file", "/srv/joined_json", format="json"),
        secret("Concat_fragment", "not json", target="/srv/joined_json", content=value),
        secret("Exec", "fails", command=PRINT, logoutput=True),
        secret("Exec", "missing", command=f"/bin/{value}"),
        secret("Exec", "check", command="/bin/true", unless=PRINT),
        secret("Exec", "environment", command="/usr/bin/env", environment=[f"A={value}"], logoutput=True),
        secret("Notify", "message", message=value),
        secret("File_line", "line", path="/srv/lines", line=f"a={value}", match="^a="),
        secret("Ini_setting", "ini", path="/srv/ini", section="s", setting="k", value=value),
        secret("Ini_subsetting", "sub", path="/srv/ini", section="s", setting="l", subsetting="-p", value=value),
        secret("Yumrepo", "repo", target="/srv/a.repo", baseurl=f"http://me:{value}@repo.test", password=value),
        secret("Mount", "/srv/share", ensure="defined", device="//a/b", fstype="cifs", options=f"password={value}"),
        secret("Cron", "job", command=f"/bin/job {value}", environment=[f"A={value}"], user="root"),
        secret("Host", "host", ensure="present", ip="10.0.0.1", comment=value),
        secret("Mailalias", "alias", ensure="present", recipient=value),
        secret("Sshkey", "known", ensure="present", type="ssh-rsa", key=value, target="/srv/known"),
        secret("Ssh_authorized_key", "key", ensure="present", user="root", type="ssh-rsa", key=value),
        res("User", "ann", ensure="present", password=value),
        secret("Package", "no-such-package", ensure="installed", install_options=[f"--{value}"]),
        secret("Service", "service", ensure="running", provider="base", start=PRINT, status=PRINT),
    ]


def test_a_canary_in_every_type_shows_nowhere(throwaway):
    throwaway.install("cron")
    throwaway.sh("touch /srv/lines")
    agent, values = throwaway.ragent, [CANARY, CANARY + "b"]
    digests = [hashlib.sha256(value.encode()).hexdigest() for value in values]
    for value, flags in [(values[0], []), (values[1], ["--noop"]), (values[1], [])]:
        run = agent.apply(*every_type(value), flags=[*TALKATIVE, *flags])
        assert len(agent.events()) >= 25, run.output
        # As in Puppet, the bucket holds what shared files held before.
        own = (path for path in agent.state.rglob("*") if path.is_file() and "clientbucket" not in path.parts)
        texts = {path.name: path.read_text() for path in own if path.name != "catalog.json"} | {"output": run.output}
        lines = [f"{name}: {line}" for name, text in texts.items() for line in text.splitlines()]
        assert not [line for line in lines if any(it in line for it in (CANARY, CANARY[::-1], *digests))]
    assert throwaway.sh("cat /srv/content /srv/joined") == values[1] * 2


def everything_said(host, run):
    state = [path.read_text() for path in (host.state / "vardir/state").rglob("*.*") if path.is_file()]
    return run.output + "".join(state)


# Each puts a secret into the file at the path.
EDITORS = {
    "file_line": lambda path: secret("File_line", "line", path=path, line=f"a={CANARY}"),
    "ini_setting": lambda path: secret("Ini_setting", "ini", path=path, setting="a", value=CANARY),
    "hidden value": lambda path: res("Ini_setting", "ini", path=path, setting="a", value=CANARY, show_diff=False),
    "host": lambda path: secret("Host", "host", ip="192.0.2.1", comment=CANARY, target=path),
    "yumrepo": lambda path: res("Yumrepo", "repo", password=CANARY, target=path),
}


@pytest.mark.parametrize("editor", EDITORS)
@pytest.mark.parametrize("is_still_declared", [True, False])
def test_a_secret_line_is_in_no_diff_of_its_file(host, editor, is_still_declared):
    path = host.files / "conf"
    (host.files / "alias").symlink_to(".")
    file, line = res("File", path, content="plain\n"), EDITORS[editor](host.files / "alias/conf")
    host.apply(file, line).expect(2)
    assert CANARY in path.read_text()
    for flags in (["--noop"], []):
        run = host.apply(file, *[line] * is_still_declared, flags=[*TALKATIVE, *flags])
        assert "[diff redacted]" in run.output and CANARY not in everything_said(host, run)


def test_a_secret_that_has_left_the_catalog_is_in_no_diff_but_later_diffs_show(host):
    path = host.files / "conf"
    file = res("Concat_file", path)
    host.apply(file, secret("Concat_fragment", "key", target=path, content=CANARY)).expect(2)
    copy = res("File", host.files / "copy", source=path)
    (host.files / "copy").touch()
    assert CANARY not in everything_said(host, host.apply(copy, flags=TALKATIVE).expect(2))
    run = host.apply(file, res("Concat_fragment", "a", target=path, content="one\n"), copy, flags=TALKATIVE)
    assert CANARY not in everything_said(host, run.expect(2))
    run = host.apply(file, res("Concat_fragment", "a", target=path, content="two\n"), flags=TALKATIVE)
    assert "-one\n+two" in run.output


def test_an_old_value_that_was_a_secret_is_not_shown_when_a_plain_one_replaces_it(host):
    def entry(comment):
        return secret("Host", "host", ip="192.0.2.1", comment=comment, target=host.files / "hosts")

    host.apply(entry(CANARY)).expect(2)
    for flags in (["--noop"], []):
        assert CANARY not in everything_said(host, host.apply(entry("one"), flags=flags))
    assert "'one' to 'two'" in host.apply(entry("two")).output


def test_a_secret_is_hidden_from_the_changes_of_resources_that_do_not_have_it(host):
    (host.files / "ini").write_text(f"url = db://me:{CANARY}@db\n")
    (host.files / "stray").write_text(f"password {CANARY}\n")
    run = host.apply(
        res("Ini_setting", "url", path=host.files / "ini", setting="url", value="none"),
        res("File", host.files / "stray", content="none\n"),
        secret("Notify", "holder", message=CANARY),
        flags=TALKATIVE,
    )
    assert CANARY not in everything_said(host, run.expect(2))


def text_parameters():
    """Each type's parameters, from the reference that is generated from the schemas."""
    sections = (Path(__file__).parents[2] / "docs/types.md").read_text().split("\n## ")[1:]
    return {it.split()[0].strip("`").capitalize(): re.findall(r"^\| `(\w+)`", it, re.MULTILINE) for it in sections}


def test_a_canary_in_each_parameter_of_each_type_shows_nowhere(throwaway):
    """A name is no secret, since it is in every reference; nor is a path or provider, which stand for one."""
    throwaway.install("cron")
    throwaway.sh("touch /srv/lines")
    usual = {}
    for resource in every_type("plain"):
        if CANARY not in str(resource):
            usual.setdefault(resource["type"], resource)
    for kind, title, parameters in [
        ("Exec", "exec", dict(command="/bin/false")),
        ("Service", "service", dict(ensure="running", provider="base", start="/bin/false")),
        ("Group", "staff", dict(ensure="present")),
        ("Tidy", "/srv/tidied", dict(recurse=True)),
    ]:
        usual[kind] = res(kind, title, **parameters)
    shapes = [CANARY, f"/srv/{CANARY}/", f" {CANARY.upper()} two\n'words' ", [f"A={CANARY}"], {CANARY: CANARY}]
    parameters = text_parameters()
    leaks = set()
    for shape in shapes:
        resources = []
        for kind, resource in usual.items():
            for name in sorted(set(parameters[kind]) - {"name", "path", "provider", "audit"}):
                given = resource["parameters"] | ({"setting": f"{kind}{name}"} if kind.startswith("Ini") else {})
                given[name] = shape
                resources.append(res(kind, f"{resource['title']}{name}", sensitive=[name], **given))
        assert len(resources) > 200
        for flags in (["--noop"], []):
            said = everything_said(throwaway.ragent, throwaway.ragent.apply(*resources, flags=[*TALKATIVE, *flags]))
            said += throwaway.ragent.run("history", "diff").output + throwaway.ragent.run("history", "show").output
            leaks |= {line[:300] for line in said.splitlines() if CANARY.lower() in line.lower()}
    assert not leaks, "\n".join(sorted(leaks))
