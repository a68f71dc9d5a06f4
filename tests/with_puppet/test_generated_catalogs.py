"""Properties of seeded random catalogs and trees."""

import os
import random
import shutil

import pytest

from support.agent import Host, res, snapshot
from support.plugins import TrialHost
from support.scale import scaled

STEPS, CLASSES = 14, 4
PRESENT_FILE = """
Puppet::Type.newtype(:present_file) do
  ensurable
  newparam(:name)
  newparam(:path)
  provide(:ruby) do
    def exists? = File.exist?(resource[:path])
    def create = File.write(resource[:path], '')
    def destroy = File.delete(resource[:path])
  end
end
"""


def seeds(quick):
    """Ruby takes seconds to start, so each catalog holds many independent scenes."""
    return pytest.mark.parametrize("seed", range(scaled(quick, 10 * quick)))


@pytest.fixture
def host(tmp_path):
    return TrialHost(tmp_path / "ragent").use(tmp_path / "ragent/files")


class Chain:
    """Steps that each leave a mark, in classes and defined types. Some fail. Order only leads to higher numbers."""

    def __init__(self, draw, directory, name):
        self.directory, self.name = directory / name, name
        self.directory.mkdir()
        (self.directory / "lines").touch()
        chained = [number > 0 and draw.random() < 0.3 for number in range(CLASSES)]
        self.resources = [
            res("Class", f"{name}c{n}".title(), within="Stage[main]", require=self.klass(n - 1) if waits else None)
            for n, waits in enumerate(chained)
        ]
        self.failing, self.held, self.kinds, references = set(), set(), [], []
        own = [res("Concat_file", self.directory / "joined")]
        for number in range(STEPS):
            group = number * CLASSES // STEPS
            required = draw.sample(range(number), min(number, draw.randrange(3)))
            by_class = [it for it in range(number) if chained[group] and it * CLASSES // STEPS == group - 1]
            if any(it in self.failing | self.held for it in required + by_class):
                self.held.add(number)
            elif draw.random() < 0.12:
                self.failing.add(number)
            self.kinds.append(draw.choice(["file", "line", "ini", "host", "fragment", "ruby", "exec"]))
            place = {"within": self.klass(group), "require": [references[it] for it in required]}
            if draw.random() < 0.4:
                own.append(res("A::B", f"{name}-{number}", **place))
                place = {"within": f"A::B[{name}-{number}]"}
            own.append(self.step(number, place))
            references.append(f"{own[-1]['type']}[{own[-1]['title']}]")
        draw.shuffle(own)
        self.resources += own

    def klass(self, number):
        return f"Class[{f'{self.name}c{number}'.title()}]"

    def mark(self, number):
        return f"{self.name}-mark{number}-"

    def step(self, number, place):
        mark, fails, d = self.mark(number), number in self.failing, self.directory
        at = d / "missing" if fails else d
        return {
            "file": res("File", at / mark, content=mark, **place),
            "line": res("File_line", mark, path=at / "lines", line=mark, **place),
            "ini": res("Ini_setting", mark, path=at / "ini", section="s", setting=mark, value="1", **place),
            "host": res("Host", f"{mark}h", ip="192.0.2.1", target=at / "hosts", **place),
            "fragment": res("Concat_fragment", mark, target=d / "joined", content=[] if fails else mark, **place),
            "ruby": res("Trial_record", mark, ensure="present", value=mark, directory=at, **place),
            "exec": res("Exec", f"/bin/sh -c 'echo {mark} >{at / mark}'", **place),
        }[self.kinds[number]]

    def check(self):
        written = "".join(path.read_text() for path in self.directory.iterdir())
        stopped = self.failing | self.held
        fragments = {number for number, kind in enumerate(self.kinds) if kind == "fragment"}
        missing = stopped | fragments if stopped & fragments else stopped
        assert {number for number in range(STEPS) if self.mark(number) not in written} == missing, self.name


@seeds(2)
def test_all_is_applied_but_what_depends_on_a_failure(host, seed):
    draw = random.Random(seed)
    chains = [Chain(draw, host.files, f"s{number}") for number in range(40)]
    host.apply(*(resource for chain in chains for resource in chain.resources)).expect(6)
    for chain in chains:
        chain.check()


class Tree:
    """Files that are managed under other names, through old and new links, in a tree that is purged or tidied."""

    def __init__(self, draw, directory, name):
        self.root, self.name, self.draw = directory / name, name, draw
        store = self.root / "store"
        directories = [store / path for path in ("", "a", "a/b", "c")]
        self.strays, self.kept = [], []
        self.resources = [res("Class", name.title(), within="Stage[main]")]
        for number, directory in enumerate(directories):
            directory.mkdir(parents=True)
            self.strays.append(directory / f"stray{number}")
            self.strays[-1].touch()
        for number in range(6):
            self.manage(draw.choice(directories), f"{name}n{number}")
        purge = res("File", self.way_to(store.parent, "top") / "store", recurse=True, purge=True, force=True)
        tidy = res("Tidy", store, recurse=True, rmdirs=True)
        self.resources.insert(draw.randrange(len(self.resources) + 1), draw.choice([purge, tidy]))

    def way_to(self, real, name, may_be_new=False):
        """Another name for `real`, through up to two links, which may lie in the tree themselves."""
        for hop in range(self.draw.randrange(3)):
            homes = [self.root, self.root / "store/c"] if may_be_new else [self.root]
            link = self.draw.choice(homes) / f"{name}-link{hop}"
            target = self.draw.choice([real, os.path.relpath(real, link.parent)])
            if may_be_new and self.draw.random() < 0.5:
                self.resources.append(res("File", link, ensure="link", target=target))
                self.new_links.append(f"File[{link}]")
            else:
                link.symlink_to(target)
            real = link
        return real

    def manage(self, directory, name):
        kind = self.draw.choice(["file", "followed", "line", "ini", "host", "concat", "ruby"])
        real = directory / name
        real.write_text("# old\n")
        self.kept.append(real)
        self.new_links = []
        if kind in ("followed", "line") and self.draw.random() < 0.5:
            path = self.way_to(real, name, may_be_new=kind == "line")
        else:
            path = self.way_to(directory, name, may_be_new=True) / name
        more = {"require": self.new_links, "within": self.draw.choice(["Class[Main]", f"Class[{self.name.title()}]"])}
        self.resources.append(
            {
                "file": res("File", path, content="default", replace=False, **more),
                "followed": res("File", path, ensure="file", links="follow", mode="0600", **more),
                "line": res("File_line", name, path=path, line="new", **more),
                "ini": res("Ini_setting", name, path=path, setting="a", value="1", **more),
                "host": res("Host", name, ip="192.0.2.1", target=path, **more),
                "concat": res("Concat_file", path, replace=False, **more),
                "ruby": res("Present_file", name, path=path, ensure="present", **more),
            }[kind]
        )

    def check(self):
        assert not [path for path in self.kept if not path.exists() or "# old\n" not in path.read_text()]
        assert not [path for path in self.strays if path.exists()]


@seeds(2)
def test_purge_and_tidy_remove_the_strays_and_nothing_that_is_managed(host, seed):
    (types := host.modules / "present/lib/puppet/type").mkdir(parents=True)
    (types / "present_file.rb").write_text(PRESENT_FILE)
    draw = random.Random(seed)
    trees = [Tree(draw, host.files, f"t{number}") for number in range(40)]
    for code in (2, 0):
        host.apply(*(resource for tree in trees for resource in tree.resources)).expect(code)
        for tree in trees:
            tree.check()


def any_edit(draw, d, title):
    path, name, value = d / draw.choice(["a", "b", "to_a", "new/c"]), draw.choice("xyz"), draw.choice("123")
    ensure = draw.choice(["present", "present", "absent"])
    section = draw.choice(["", "s", "t"])
    kind, parameters = draw.choice(
        [
            ("File_line", dict(path=path, line=f"{name}={value}", match=f"^{name}", ensure=ensure)),
            ("File_line", dict(path=path, line=f"[{section}]", after=f"^{name}", ensure=ensure)),
            ("Ini_setting", dict(path=path, section=section, setting=name, value=value, ensure=ensure)),
            ("Ini_subsetting", dict(path=path, section=section, setting=name, subsetting=value, ensure=ensure)),
            ("Host", dict(name=name, ip=f"192.0.2.{value}", target=path, ensure=ensure)),
            ("Mailalias", dict(name=name, recipient=value, target=path, ensure=ensure)),
            ("Yumrepo", dict(name=section or "r", cost=value, target=path, ensure=ensure)),
            ("Ssh_authorized_key", dict(name=name, user="root", type="rsa", key=value, target=path, ensure=ensure)),
            ("Mount", dict(name=f"/{name}", device=value, fstype="xfs", target=path, ensure=ensure)),
            ("Notify", dict()),
            ("File", dict(path=d / f"copy{title}", source=d / "a")),
            ("File", dict(path=d / f"other{title}", content="")),
            ("Exec", dict(command=f"/bin/sh -c 'wc -l <{d}/b >>{d}/counts'")),
        ]
    )
    return res(kind, title, **parameters)


@seeds(10)
def test_edits_that_are_saved_together_end_as_if_each_was_saved_alone(tmp_path, seed):
    draw, d = random.Random(seed), tmp_path / "files"
    resources = [any_edit(draw, d, number) for number in range(150)]
    resources.insert(75, res("File", d / "new", ensure="directory"))
    for number, resource in enumerate(resources[1:]):
        if draw.random() < 0.2:
            earlier = resources[draw.randint(max(0, number - 3), number)]
            resource["parameters"]["subscribe"] = f"{earlier['type']}[{earlier['title']}]"
    outcomes = []
    for flag in ("--batch_changes", "--no-batch_changes"):
        host = Host(tmp_path)
        (d / "a").write_text("# one\n[s]\nx = 0\n\n[t]\n#y=0")
        (d / "b").write_bytes(b"x: 0,\r\n 1\r\n")
        (d / "to_a").symlink_to("a")
        host.apply(*resources, flags=[flag]).expect(6)
        skipped = {name for name, status in host.report()["resource_statuses"].items() if status["skipped"]}
        outcomes.append((snapshot(d), host.events(), skipped))
        shutil.rmtree(d)
        shutil.rmtree(host.state)
    assert outcomes[0] == outcomes[1]
