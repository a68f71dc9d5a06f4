"""Inputs on which tests/fuzz once failed."""

from support.agent import res


def test_a_stray_indented_line_does_not_become_part_of_a_new_option(host):
    path = host.files / "a.repo"
    path.write_text("[own]\n  stray\n")
    wanted = res("Yumrepo", "own", baseurl="file:///own", target=path)
    host.apply(wanted).expect(2)
    assert path.read_text() == "[own]\n  stray\nbaseurl=file:///own\n"
    host.apply(wanted).expect(0)
