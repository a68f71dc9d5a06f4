"""Inputs on which tests/fuzz once failed."""

import pytest
import yaml

from support.agent import res


def test_a_stray_indented_line_does_not_become_part_of_a_new_option(host):
    path = host.files / "a.repo"
    path.write_text("[own]\n  stray\n")
    wanted = res("Yumrepo", "own", baseurl="file:///own", target=path)
    host.apply(wanted).expect(2)
    assert path.read_text() == "[own]\n  stray\nbaseurl=file:///own\n"
    host.apply(wanted).expect(0)


@pytest.mark.parametrize(
    "content, cause", [(b"\xff\xfe", "UTF-16"), ("[main]\n\u00a0[agent]\n".encode(), "line 2 holds a no-break space")]
)
def test_a_setting_is_not_written_where_it_would_be_misread(host, content, cause):
    path = host.state / "confdir/puppet.conf"
    path.parent.mkdir()
    path.write_bytes(content)
    assert cause in host.run("config", "set", "server", "a.test").expect(1).output
    assert path.read_bytes() == content


def test_a_fact_with_a_long_key_is_printed_as_yaml(host):
    path = host.state / "vardir/facts.d/a.json"
    path.parent.mkdir(parents=True)
    path.write_text(f'{{"a": {{"{"k" * 1100}": [1]}}}}')
    printed = host.run("facts", "show", "a", "--render-as=yaml").expect(0).output
    assert yaml.safe_load(printed) == {"a": {"k" * 1100: [1]}}


def test_odd_entries_in_the_state_do_not_spoil_the_next_one(host):
    path = host.state / "vardir/state/state.yaml"
    path.parent.mkdir(parents=True)
    path.write_text("---\nFile[/a]:\n  :mode: '4'\n  mode: '5'\n  'a: b': c\n")
    assert "corrupt" not in host.apply().output + host.apply().output
    assert yaml.safe_load(path.read_text())["File[/a]"] == {":mode": "5"}
