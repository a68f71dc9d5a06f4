"""`config set` and `config delete`."""

import pytest

UNTIDY = (
    b"\xef\xbb\xbf# caf\xe9 = 1\r\n[main]\r\n\tserver=old.test  \r\n\tstatedir = /a {mode = 750}\r\n\tserver = 2nd\r\n"
    b"\r\n# the agent\r\n[agent]\r\n  # noop = true\r\n[master]\r\nreports ="
)


@pytest.mark.parametrize(
    ("arguments", "old", "new"),
    [
        ("set server new.test", b"=old.test  \r", b"=new.test  \r"),
        ("set statedir /b", b"/a {", b"/b {"),
        ("set splay true", b"2nd\r\n", b"2nd\r\n\tsplay = true\r\n"),
        ("set noop true --section agent", b"[agent]\r\n", b"[agent]\r\nnoop = true\r\n"),
        ("set reports store --section server", b"reports =", b"reports = store"),
        ("set noop true --section user", b"reports =", b"reports =\r\n[user]\r\nnoop = true\r\n"),
        ("delete statedir", b"\tstatedir = /a {mode = 750}\r\n", b""),
        ("delete noop --section agent", b"", b""),
    ],
)
def test_an_edit_leaves_every_other_byte(host, settings, arguments, old, new):
    settings.write_bytes(UNTIDY)
    host.run("config", *arguments.split()).expect(0)
    assert settings.read_bytes() == UNTIDY.replace(old, new)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("runinterval", "soon", "not a duration"),
        ("server", "a\n[agent]", "one line"),
        ("server", "$nothing", "not a setting"),
        ("facts_terminus", "yaml", "cannot honour"),
        ("a b", "c", "can't be the name"),
    ],
)
def test_a_value_that_would_stop_the_agent_is_refused(host, settings, name, value, cause):
    settings.write_bytes(UNTIDY)
    assert cause in host.run("config", "set", name, value).expect(1).output
    assert settings.read_bytes() == UNTIDY
