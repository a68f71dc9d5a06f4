"""The built-in types of concat, inifile and stdlib follow the host's release of each. Puppet with it is the oracle.

Debian's releases are always compared, and so are those in each directory of $RAGENT_TEST_CACHE/module-releases.
"""

import json
import re
import shutil

import pytest

from support.agent import DEBIAN_MODULES, MODULE_RELEASES, Oracle, module_name, modules_of, res, snapshot
from support.roles import comparable_events

PACKAGES = ["puppetlabs-concat", "puppetlabs-inifile", "puppetlabs-stdlib"]
INI_FILES = {
    "bare": "[a]\nx = 1\n[s]\nk = 1\n[z]\ny = 1\n",
    "last": "[a]\nx = 1\n\n[s]\nk = 1\n",
    "empty lines": "[a]\nx = 1\n\n[s]\n\nk = 1\n\n\n[z]\ny = 1\n",
    "empty lines at the end": "[s]\nk = 1\n\n",
    "a space": "[s]\nk = 1\n \n[z]\ny = 1\n",
    "a comment": "[s]\nk = 1\n\n# stays\n[z]\ny = 1\n",
    "a neighbour": "[s]\nk = 1\n\nl = 2\n",
}


@pytest.fixture(params=["trixie", *sorted(path.name for path in MODULE_RELEASES.glob("*/"))])
def puppet(request, tmp_path):
    """It has copies of the modules, which a test may change."""
    oracle = Oracle(tmp_path / "puppet")
    for package in PACKAGES:
        module = modules_of(request.param) / package
        module = module if module.exists() else DEBIAN_MODULES / package
        copy = oracle.modules / module_name(package)
        shutil.copytree(module / "lib/puppet", copy / "lib/puppet")
        shutil.copy(module / "metadata.json", copy)
    return oracle


def version_of(puppet, module):
    metadata = json.loads((puppet.modules / module / "metadata.json").read_text())
    return [int(number) for number in metadata["version"].split(".")]


def compare(host, puppet, files, resources):
    """Without Ruby, ragent must give Puppet's events and files, under noop and for real."""
    results = []
    for agent, flags in (puppet, []), (host, [f"--modulepath={puppet.modules}", "--ruby=none"]):
        shutil.rmtree(host.files)
        host.files.mkdir()
        for name, content in files.items():
            (host.files / name).write_text(content)
        agent.apply(*resources, flags=[*flags, "--noop"]).expect(0)
        foreseen = comparable_events(agent.events())
        agent.apply(*resources, flags=flags).expect(2)
        results.append((foreseen, comparable_events(agent.events()), snapshot(host.files)))
    for theirs, ours in zip(*results, strict=True):
        assert ours == theirs
    host.apply(*resources, flags=flags).expect(0)


def removals(directory):
    files = {}
    resources = []
    for name, content in INI_FILES.items():
        for kind, more in ("Ini_setting", {}), ("Ini_subsetting", {"subsetting": "1"}):
            title = f"{kind} {name}"
            files[title] = content
            resources.append(
                res(kind, title, path=directory / title, section="s", setting="k", ensure="absent", **more)
            )
    return files, resources


def tagged(directory):
    tags = {"one": "a", "list of one": ["a"], "list": ["a", "b"], "other list": ["b", "c"], "other": "c"}
    resources = []
    for name, tag in tags.items():
        resources.append(res("Concat_file", directory / name, tag=tag))
        resources.append(res("Concat_fragment", name, tag=tag, content=f"{name}\n"))
    return resources


def perhaps_empty(directory):
    cases = {
        "no fragment": ({}, []),
        "no text": ({}, [{"content": ""}]),
        "empty source": ({}, [{"content": ""}, {"source": directory / "nothing"}]),
        "full source": ({}, [{"content": ""}, {"source": directory / "something"}]),
        "newline": ({"ensure_newline": True}, [{"content": ""}]),
        "json": ({"format": "json"}, []),
    }
    files = {"nothing": "", "something": "text"}
    resources = []
    for name, (options, fragments) in cases.items():
        files[f"old {name}"] = "old"
        for path in directory / f"old {name}", directory / f"new {name}":
            resources.append(res("Concat_file", path, create_empty_file=False, backup=False, **options))
            for number, fragment in enumerate(fragments):
                resources.append(res("Concat_fragment", f"{path} {number}", target=path, **fragment))
    return files, resources


def test_the_types_do_what_their_releases_do(host, puppet):
    files, resources = removals(host.files)
    resources += tagged(host.files)
    files["lines"] = "a=1\nb=2\n"
    resources += [res("Anchor", "start"), res("File_line", "b", path=host.files / "lines", line="b=3", match="^b=")]
    if version_of(puppet, "concat") >= [7, 4]:
        more_files, more_resources = perhaps_empty(host.files)
        files |= more_files
        resources += more_resources
    compare(host, puppet, files, resources)


def test_a_file_that_would_be_empty_is_absent(host):
    files, resources = perhaps_empty(host.files)
    for name, content in files.items():
        (host.files / name).write_text(content)
    host.apply(*resources, flags=["--ruby=none"]).expect(2)
    kept = {"full source": "text", "newline": "\n", "json": "{}"}
    wanted = {f"{age} {name}": content for age in ("old", "new") for name, content in kept.items()}
    assert {path.name: path.read_text() for path in host.files.glob("* *")} == wanted


def test_comments_and_layout_keep_a_type_native_and_a_statement_does_not(host, puppet):
    line = host.files / "line"
    line.touch()
    resources = [
        res("Anchor", "start"),
        res("Concat_file", host.files / "joined"),
        res("File_line", "a", path=line, line="a"),
        res("Ini_setting", "a", path=host.files / "ini", setting="a", value="1"),
    ]
    flags = [f"--modulepath={puppet.modules}", "--ruby=none"]
    for path in puppet.modules.glob("*/lib/puppet/**/*.rb"):
        source = re.sub(r"(?m)^( *)(def |end$)", r"\n\1# A remark.\n\t\2", path.read_text())
        path.write_text(source.replace("Specifies", "Says") + "\n=begin\nA postscript.\n=end\n")
    host.apply(*resources, flags=flags).expect(2)

    for module, file, kind in [
        ("stdlib", "type/anchor.rb", "anchor"),
        ("stdlib", "provider/file_line/ruby.rb", "file_line"),
        ("concat", "type/concat_fragment.rb", "concat_file"),
        ("inifile", "util/ini_file/section.rb", "ini_setting"),
    ]:
        path = puppet.modules / module / "lib/puppet" / file
        source = path.read_text()
        path.write_text(source + "nil\n")
        run = host.apply(*resources, flags=flags).expect(4)
        assert f"{path} is not that of {module} in a release that the built-in {kind} matches" in run.output
        path.write_text(source)
