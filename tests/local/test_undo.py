"""`ragent undo` on files, and the hold that follows it."""

import json
import os
import random
import shutil

import pytest

from support.agent import res, snapshot
from support.examples import Example
from support.files import mode_of
from support.history import ask, verdict
from support.scale import scaled
from support.undo import exact_snapshot, grow_tree, is_kept, random_catalog, records, undo

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{0} {0}\n"


def shell(title, command, **parameters):
    return res("Exec", title, command=command, provider="shell", **parameters)


@pytest.mark.parametrize("seed", range(scaled(25, 1500)))
def test_apply_and_then_undo_gives_back_the_same_tree(host, tmp_path, seed):
    chance = random.Random(seed)
    source = tmp_path / "source"
    source.mkdir()
    grow_tree(chance, source)
    grow_tree(chance, host.files)
    before = exact_snapshot(host.files)
    host.apply(*random_catalog(chance, host.files, source))
    after = exact_snapshot(host.files)
    if not records(host):
        assert after == before
        return
    preview = undo(host, "--noop")
    assert exact_snapshot(host.files) == after
    done = undo(host)
    assert exact_snapshot(host.files) == before, done
    assert set(done) <= {"undone"} and done.get("undone") == preview.get("pending")
    assert undo(host) == {}


def test_the_old_inode_comes_back_with_its_other_names(host, path):
    os.link(path, host.files / "twin")
    host.apply(res("File", path, content="new")).expect(2)
    assert undo(host) == {"undone": [f"File[{path}]: restore the file"]}
    assert path.samefile(host.files / "twin") and path.stat().st_nlink == 2


def test_a_run_without_changes_records_nothing_and_is_passed_over(host, path):
    assert "nothing to undo" in host.run("undo").expect(1).output
    host.apply(res("File", path, content="new"), flags=["--noop"])
    host.apply(res("Notify", "hello")).expect(2)
    assert records(host) == []
    host.apply(res("File", path, content="new")).expect(2)
    host.apply(res("File", path, content="new")).expect(0)
    [record] = records(host)
    assert mode_of(record) == mode_of(record.parent) == 0o700
    assert "Run 4 changed nothing" in host.run("undo", "4").expect(1).output
    assert host.run("undo").expect(0).output.startswith("Undid run 3, ")
    assert host.run("undo").expect(0).output.startswith("Already undone: run 3, ")


def test_earlier_runs_are_undone_by_name(host, path):
    for content in ("one", "two", "three"):
        host.apply(res("File", path, content=content)).expect(2)
    runs = ask(host, "undo", "--list")["runs"]
    assert [run["number"] for run in runs] == [3, 2, 1]
    assert list(undo(host, "2")) == ["spared"]
    undo(host)
    undo(host, runs[1]["id"][:8])
    assert path.read_text() == "one"


@pytest.mark.parametrize("edit", ["content", "content_in_the_same_instant", "mode", "removal"])
def test_a_file_that_was_edited_since_is_spared_and_its_subscribers_are_left_alone(host, edit):
    paths = [host.files / name for name in ("edited", "untouched")]
    resources = []
    for path in paths:
        path.write_text("old")
        resources.append(res("File", path, content="new", notify=f"Exec[{path.name}]"))
    resources += [shell(path.name, f"cat {path} >>{path}.loaded", refreshonly=True) for path in paths]
    host.apply(*resources).expect(2)
    edited = paths[0]
    times = edited.stat()
    if edit == "mode":
        edited.chmod(0o600)
    elif edit == "removal":
        edited.unlink()
    else:
        edited.write_text("own")
    if edit == "content_in_the_same_instant":
        os.utime(edited, ns=(times.st_atime_ns, times.st_mtime_ns))
    expected = snapshot(host.files).get("edited")
    [spared] = undo(host)["spared"]
    assert spared.startswith(f"File[{edited}]: it was") and open(spared.split(" is in ")[1]).read() == "old"
    assert snapshot(host.files).get("edited") == expected
    assert [(host.files / f"{path.name}.loaded").read_text() for path in paths] == ["new", "newold"]


def test_a_directory_that_has_got_other_content_stays(host):
    directory = host.files / "made"
    host.apply(res("File", directory, ensure="directory"), res("File", directory / "ours", content="")).expect(2)
    (directory / "theirs").touch()
    assert len(undo(host, "--noop")["spared"]) == len(undo(host)["spared"]) == 1
    assert os.listdir(directory) == ["theirs"]


def test_subscribers_are_refreshed_in_order_and_commands_are_listed(host, path):
    log = host.files / "log"
    host.apply(
        res("Class", "Config", notify="Exec[build]"),
        res("File", path, content="new", within="Class[Config]"),
        shell("load", f"echo load >>{log}", refreshonly=True),
        shell("build", f"echo build $(cat {path}) >>{log}", refreshonly=True, notify="Exec[load]"),
        shell("migrate", f"echo migrate >>{log}", notify="Exec[announce]"),
        shell("announce", f"echo announce >>{log}", refreshonly=True),
    ).expect(2)
    log.write_text("")
    assert undo(host, "--noop")["pending"][1:] == ["Exec[build]: refresh", "Exec[load]: refresh"]
    assert log.read_text() == ""
    assert "Exec[migrate]: it ran a command" in undo(host)["irreversible"]
    undo(host)
    assert log.read_text() == f"build {path.read_text()}".strip() + "\nload\n"


def test_what_depends_on_a_failed_refresh_waits_for_the_next_undo(host, path):
    log, broken = host.files / "log", host.files / "broken"
    host.apply(
        res("File", path, content="new", notify=["Exec[check]", "Exec[load]", "Exec[other]"]),
        shell("check", f"test ! -e {broken}", refreshonly=True, before="Exec[load]"),
        shell("load", f"echo load >>{log}", refreshonly=True),
        shell("other", f"echo other >>{log}", refreshonly=True),
    ).expect(2)
    log.write_text("")
    broken.touch()
    assert undo(host, code=4)["failed"][1] == "Exec[load]: held back by an earlier failure"
    broken.unlink()
    assert undo(host)["undone"] == ["Exec[check]: refresh", "Exec[load]: refresh"]
    assert log.read_text() == "other\nload\n"


def test_no_secret_is_kept(host):
    token, key, made = (host.files / name for name in ("token", "key.pem", "made"))
    key.write_text("-----BEGIN EC PRIVATE KEY-----\nrevoked-key\n")
    key.chmod(0o600)
    host.apply(res("File", token, content="first-secret", sensitive=["content"])).expect(2)
    host.apply(
        res("File", token, content="public now", notify="Exec[load]"),
        res("File", key, ensure="absent"),
        res("File", made, content="second-secret", sensitive=["content"], notify="Exec[load]"),
        shell("load", "true third-secret", refreshonly=True, sensitive=["command"]),
    ).expect(2)
    assert not any(is_kept(host, secret) for secret in ("first-secret", "second-secret", "third-secret", "revoked-key"))
    done = undo(host)
    assert done["undone"] == [f"File[{made}]: remove"]
    assert sum("secret" in item for item in done["irreversible"]) == 3
    assert os.listdir(host.files) == ["token"] and token.read_text() == "public now"


def test_a_certificate_stays_with_the_key_that_replaced_its_own(host):
    def rotate(name):
        return host.apply(
            res("File", host.files / "key", content=f"-----BEGIN PRIVATE KEY-----\n{name}", mode="0600"),
            res("File", host.files / "certificate", content=f"-----BEGIN CERTIFICATE-----\n{name}"),
        )

    for name in ("old", "new"):
        rotate(name).expect(2)
    assert set(undo(host)) == {"spared", "irreversible"}
    assert all(path.read_text().endswith("new") for path in host.files.iterdir())


def test_a_refresh_that_was_left_to_a_later_run_is_made_again(host, path):
    def apply(gate):
        return host.apply(
            res("File", path, content="new", notify="Exec[load]"),
            shell("gate", gate, before="Exec[load]"),
            shell("load", f"cp {path} {path}.loaded", refreshonly=True),
        )

    old = path.read_text()
    apply("false").expect(6)
    apply("true").expect(2)
    assert undo(host, "1")["undone"][-1] == "Exec[load]: refresh"
    assert path.with_suffix(".loaded").read_text() == old


def test_an_undo_that_was_cut_off_comes_before_a_later_run(host, path):
    armed = host.files / "armed"
    kill = shell("load", f"! rm {armed} || kill -9 $PPID", refreshonly=True)
    host.apply(res("File", path, content="new", notify="Exec[load]"), kill).expect(2)
    armed.touch()
    host.run("undo").expect(-9)
    host.apply(res("File", host.files / "later", content="")).expect(2)
    assert undo(host)["undone"] == ["Exec[load]: refresh"] and (host.files / "later").exists()


def test_a_secret_path_is_not_shown(host):
    host.apply(res("File", "hidden", path=host.files / "secret-name", ensure="directory", sensitive=["path"])).expect(2)
    assert "secret-name" not in host.run("undo", "--json").expect(0).output
    assert os.listdir(host.files) == []


def test_a_removed_ssh_key_only_comes_back_on_request(host):
    revoked, widened = host.files / "revoked", host.files / "widened"
    revoked.write_text(KEY.format("kept") + KEY.format("leaked"))
    widened.write_text(KEY.format("kept"))
    before = snapshot(host.files)
    host.apply(
        res("File", revoked, content=KEY.format("kept")),
        res("File", widened, content=KEY.format("kept") + KEY.format("added")),
    ).expect(2)
    assert "--restore-keys" in undo(host)["spared"][0]
    assert revoked.read_text() == widened.read_text() == KEY.format("kept")
    undo(host, "--restore-keys")
    assert snapshot(host.files) == before


def test_the_store_keeps_to_its_size(host):
    flags = ["--undo_max_size=100k"]
    paths = [host.files / name for name in ("first", "second", "huge")]
    for path, size in zip(paths, (60_000, 60_000, 200_000), strict=True):
        path.write_bytes(bytes(size))
        host.apply(res("File", path, content="small"), flags=flags).expect(2)
    assert [run["number"] for run in ask(host, "undo", "--list")["runs"]] == [3, 2]
    assert "undo_max_size" in undo(host)["irreversible"][0]
    undo(host, "2")
    assert [path.stat().st_size for path in paths] == [5, 60_000, 5]


def test_a_run_without_changes_removes_records_that_are_too_old(host, path):
    host.apply(res("File", path, content="new")).expect(2)
    [record] = records(host)
    number, time, rest = record.name.split(".", 2)
    record.rename(record.with_name(f"{number}.{int(time) - 8 * 86400}.{rest}"))
    host.apply().expect(0)
    assert records(host) == []
    host.apply(res("File", path, content="newer"), flags=["--undo_max_age=0"]).expect(2)
    assert records(host) == []


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [lines[0], "{\n", *lines[1:]], "line 2 is damaged"),
        (lambda lines: [json.dumps(json.loads(lines[0]) | {"format": 2}) + "\n", *lines[1:]], "its format is 2"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused_whole(host, path, damage, message):
    host.apply(res("File", path, content="new")).expect(2)
    journal = records(host)[0] / "journal"
    journal.write_text("".join(damage(journal.read_text().splitlines(keepends=True))))
    output = host.run("undo").expect(1).output
    assert str(journal) in output and message in output and path.read_text() == "new"


def test_a_store_that_others_could_write_to_is_refused(host, path):
    host.apply(res("File", path, content="new")).expect(2)
    store = records(host)[0].parent
    shutil.move(store, store.with_name("planted"))
    store.symlink_to("planted")
    assert "only the agent's user can enter" in host.run("undo").expect(1).output


def test_the_manuals_example(host):
    conf = host.files / "app.conf"
    conf.write_text("port = 80\n")
    host.apply(
        res("File", conf, content="port = eighty\n", notify="Exec[reload]"),
        res("File", host.files / "motd", content="hello\n"),
        res("Exec", "reload", command="/bin/true", refreshonly=True),
    ).expect(2)
    (host.files / "motd").write_text("edited\n")
    with Example(host, "undo.md", "undo") as example:
        example.run("undo")
    assert "ragent_held_resources 2" in host.run("status", "--prometheus").output


class TestHold:
    @pytest.fixture
    def resources(self, host, path):
        resources = [
            res("File", path, content="harm"),
            shell("once", f"echo >>{host.files}/ran"),
            res("File", host.files / "dependent", content="a", require=f"File[{path}]"),
            res("File", host.files / "other", content="a"),
        ]
        for name in ("dependent", "other"):
            (host.files / name).write_text("a")
        host.apply(*resources).expect(2)
        undo(host)
        return resources

    def test_the_same_catalog_does_not_redo_the_harm_but_still_mends_the_rest(self, host, path, resources):
        for name in ("dependent", "other"):
            (host.files / name).write_text("drift")
        assert "On hold until" in host.apply(res("Notify", "the time of day"), *resources).expect(2).output
        host.apply(*resources).expect(0)
        assert path.read_text() != "harm" and (host.files / "ran").read_text() == "\n"
        assert [(host.files / name).read_text() for name in ("dependent", "other")] == ["drift", "a"]
        assert "2 resources on hold" in verdict(host, 1) and "run 1 was undone" in verdict(host, 1)
        assert ask(host, "status", code=1)["holds"][0]["resources"] == ["Exec[once]", f"File[{path}]"]

    def test_a_new_catalog_lifts_it_but_not_under_noop(self, host, path, resources):
        resources[0]["parameters"]["content"] = "mended"
        assert "would be lifted" in host.apply(*resources, flags=["--noop"]).output
        verdict(host, 1)
        host.apply(*resources).expect(2)
        assert path.read_text() == "mended"
        verdict(host, 0)

    def test_the_operator_lifts_it(self, host, path, resources):
        host.run("undo", "--lift").expect(0)
        verdict(host, 0)
        host.apply(*resources).expect(2)
        assert path.read_text() == "harm"

    def test_a_damaged_hold_stops_runs_until_it_is_lifted(self, host, path, resources):
        (host.state / "vardir/state/ragent/holds.json").write_text("{")
        assert "undo --lift" in host.apply(*resources).expect(1).output
        assert path.read_text() != "harm"
        host.run("undo", "--lift").expect(0)
        host.apply(*resources).expect(2)


def test_the_hold_goes_by_the_catalog_that_is_in_use_at_the_undo(host, path):
    harm = res("File", path, content="harm")
    later = [harm, res("File", host.files, ensure="directory")]
    host.apply(harm).expect(2)
    host.apply(*later).expect(0)
    undo(host)
    host.apply(*later).expect(0)
    assert path.read_text() != "harm"


def test_a_mended_secret_is_a_new_catalog(host):
    path = host.files / "token"
    host.apply(res("File", path, content="wrong-secret", sensitive=["content"])).expect(2)
    undo(host)
    host.apply(res("File", path, content="wrong-secret", sensitive=["content"])).expect(0)
    host.apply(res("File", path, content="right-secret", sensitive=["content"])).expect(2)
