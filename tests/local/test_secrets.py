"""A sensitive value shows in no output and in none of the agent's own files, however its resource fares."""

import pytest

from support.agent import res
from support.canary import CANARY, TALKATIVE, everything_said, secret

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
