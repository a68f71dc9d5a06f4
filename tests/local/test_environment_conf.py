"""The modules that an environment.conf names, however the file was saved."""

import pytest

SAVED = {
    "plain": b"# Where the code is\nmodulepath = site\n",
    "byte order mark": b"\xef\xbb\xbfmodulepath = site\r\n",
    "carriage returns": b"# Where the code is\rmodulepath = site\r",
    "UTF-16": "modulepath = site\r\n".encode("utf-16"),
    "another section first": b"[old]\nmodulepath = gone\n[main]\nmodulepath = 'site'\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_its_modulepath_counts(host, tmp_path, content):
    environment = tmp_path / "environments/production"
    types = environment / "site/own/lib/puppet/type"
    types.mkdir(parents=True)
    (types / "own_type.rb").touch()
    (environment / "environment.conf").write_bytes(content)
    listed = host.run("resource", "--types", "--ruby=none", f"--environmentpath={environment.parent}").expect(0)
    assert "own_type" in listed.output.split()
