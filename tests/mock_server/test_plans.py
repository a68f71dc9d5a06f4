"""Saved plans: what was reviewed is applied, once, or nothing is."""

import shutil

import pytest

from support.agent import Host, res, snapshot
from support.examples import Example
from support.files import mode_of
from support.history import ask, verdict
from support.mock_server import failure

SECRET = "only-for-root"


class Site:
    def __init__(self, host, server, plan):
        self.host, self.server, self.plan, self.files = host, server, plan, host.files
        (host.files / "conf").write_text("old\n")
        (host.files / "settled").write_text("settled")
        server.files["production"] = {"modules/m/served": b"reviewed"}

    def serve(self, *more):
        self.server.serve(
            res("File", self.files / "conf", content="new\n"),
            res("File", self.files / "settled", content="settled"),
            res("File", self.files / "token", content=SECRET, sensitive=["content"]),
            *more,
            res("File", self.files / "served", source="puppet:///modules/m/served"),
        )

    def save(self, *more, flags=()):
        self.serve(*more)
        before = snapshot(self.files)
        self.host.run("--test", "--noop", "--save-plan", self.plan, *flags).expect(0)
        assert snapshot(self.files) == before

    def apply(self, *flags):
        return self.host.run("--test", "--plan", self.plan, *flags)

    def refusal(self, *flags):
        before = snapshot(self.files)
        output = self.apply(*flags).expect(1).output
        assert snapshot(self.files) == before and SECRET not in output
        return output

    def steps(self):
        return {step["resource"]: step for step in ask(self.host, "plan", self.plan)["steps"]}


@pytest.fixture
def site(host, mock_server, tmp_path):
    return Site(host, mock_server, tmp_path / "plan")


def test_the_plan_is_applied_whatever_the_server_offers_now_and_only_once(site):
    site.save()
    assert mode_of(site.plan) == 0o600
    site.server.serve(res("File", site.files / "conf", content="unreviewed"), version=2)
    site.server.log.clear()
    site.apply("--noop").expect(0)
    site.apply().expect(2)
    assert [(site.files / name).read_text() for name in ("conf", "token", "served")] == ["new\n", SECRET, "reviewed"]
    report = site.server.reports()[-1]
    assert not site.server.asked("catalog") and report["configuration_version"] == 1
    assert report["cached_catalog_status"] == "explicitly_requested"
    site.host.run("undo").expect(0)
    site.host.run("undo", "--lift").expect(0)
    assert "it has been applied already" in site.refusal()


def test_it_is_shown_again_without_secrets(site):
    site.save()
    text = site.host.run("plan", site.plan).expect(0).output
    assert "  -old\n  +new\n" in text and text.endswith("3 steps\n")
    steps = site.steps()
    assert list(steps) == [f"File[{site.files / name}]" for name in ("conf", "token", "served")]
    assert SECRET not in text + str(steps) and not any(step["unforeseeable"] for step in steps.values())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("conf", "edited", "would change in another way now"),
        ("conf", "new\n", "is in the plan, but would no longer change"),
        ("settled", "drifted", "is not in the plan"),
        ("token", "another-secret", "would change in another way now"),
    ],
)
def test_a_host_that_has_changed_refuses_all_of_it(site, name, content, message):
    site.host.run("--test").expect(0)
    site.save()
    path = site.files / name
    original = path.read_bytes() if path.exists() else None
    path.write_text(content)
    assert f"File[{path}] {message}" in site.refusal()
    verdict(site.host, 0)
    path.write_bytes(original) if original else path.unlink()
    site.apply().expect(2)


@pytest.mark.parametrize("change", ["content", "outage"])
def test_so_does_a_source_that_is_not_the_same(site, change):
    site.save()
    site.server.files["production"]["modules/m/served"] = b"unreviewed"
    if change == "outage":
        site.server.persistent["file_metadata"] = failure(500)
    assert f"File[{site.files}/served] would change in another way" in site.refusal()


def test_a_source_that_changes_during_the_run_is_not_copied(site, tmp_path):
    site.save(res("Exec", f"/bin/touch {tmp_path}/deployed"))

    def deploy(normal):
        if (tmp_path / "deployed").exists():
            site.server.files["production"]["modules/m/served"] = b"unreviewed"
            return site.server.normal_answer(site.server.log[-1])
        return normal

    site.server.persistent["file_metadata"] = deploy
    assert "has changed since the plan was checked" in site.apply().expect(6).output
    assert not (site.files / "served").exists()


def test_a_foreseeable_step_that_differs_at_its_turn_fails(site):
    site.save()
    output = site.apply(f"--prerun_command=/bin/cp /dev/null {site.files}/settled").expect(6).output
    assert "in another way than the plan shows" in output and (site.files / "settled").read_text() == ""


def test_steps_that_noop_cannot_foresee_are_marked_and_may_differ(site):
    made, lines = site.files / "made", site.files / "lines"
    site.save(
        res("File", lines, content="first\n", replace=False),
        res("File_line", "second", path=lines, line="second"),
        res("Exec", "make", command=f"/bin/touch {made}"),
        res("File", made, mode="0600"),
    )
    doubts = {name.split("/")[-1]: step["unforeseeable"] for name, step in site.steps().items()}
    assert doubts["conf]"] is None and doubts["lines]"] is None
    assert "earlier steps" in doubts["File_line[second]"] and "runs a program" in doubts["Exec[make]"]
    assert "after Exec[make]" in doubts["served]"]
    assert "1 resource now in sync may change too" in site.host.run("plan", site.plan).output
    assert "differs from the plan" in site.apply().expect(2).output
    assert mode_of(made) == 0o600 and lines.read_text() == "first\nsecond\n"


def test_the_manuals_example(host, mock_server, tmp_path):
    (host.files / "app.conf").touch()
    mock_server.serve(
        res("File", host.files / "app.conf", mode="0600", notify="Exec[reload]"),
        res("Exec", "reload", command="/bin/true", refreshonly=True),
    )
    host.run("--test", "--noop", "--save-plan", "web.plan", cwd=tmp_path).expect(0)
    with Example(host, "undo.md", "plan") as example:
        example.run("plan", "web.plan", cwd=tmp_path)


def test_the_plan_decides_the_tags(site):
    site.save(res("Notify", "left out"), flags=["--tags=file"])
    assert "--tags contradicts the plan" in site.refusal("--tags=notify")
    assert "left out" not in site.apply().expect(2).output


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-20], "its checksum differs"),
        (lambda whole: whole.replace(b"new", b"bad"), "its checksum differs"),
        (lambda whole: whole.replace(b"\n", b"\r\n"), "its checksum differs"),
        (lambda whole: whole.replace(b'{"format":1', b'{"format":2', 1), "its format is 2"),
        (lambda _: b"", "it is no plan"),
        (lambda _: b"hello\nworld\n", "it is no plan"),
    ],
)
def test_a_damaged_plan_is_refused(site, damage, message):
    site.save()
    site.plan.write_bytes(damage(site.plan.read_bytes()))
    output = site.refusal()
    assert str(site.plan) in output and message in output


def test_a_foreign_plan_is_refused(site, tmp_path):
    site.save()
    other = Host(tmp_path / "other", certname="other.test")
    site.server.admit(other)
    assert "it was made on node.test" in other.run("--test", "--plan", site.plan).expect(1).output
    shutil.rmtree(site.host.state / "vardir")
    assert "it was not made on this host" in site.refusal()


def test_flags_that_make_no_plan_are_refused(site, tmp_path):
    site.serve()
    assert "goes with --noop" in site.host.run("--test", "--save-plan", site.plan).expect(1).output
    assert "in the foreground" in site.host.run("--noop", "--onetime", "--save-plan", site.plan).expect(1).output
    site.plan.symlink_to(tmp_path / "elsewhere")
    assert "not a regular file" in site.host.run("--noop", "--save-plan", site.plan).expect(1).output
