"""What the engine does for every type: failures, references, tags, noop, logging and purging."""

import pytest

from support.agent import res
from support.files import names
from support.scenarios import create_files

DEFERRED = {"__ptype": "Deferred", "name": "vault::lookup", "arguments": ["a"]}


def touch(host, name, **parameters):
    return res("File", name, path=host.files / name, ensure="file", **parameters)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (res("Zone", "bad"), "zone"),
        (res("Notify", "bad", colour="red"), "colour"),
        (res("Exec", "bad", command="/bin/true", provider="windows"), "windows"),
        (res("Notify", "bad", message=["a", DEFERRED]), "vault::lookup"),
        (res("Notify", "bad", noop="perhaps"), "perhaps"),
        (res("Notify", "bad", schedule="missing"), "Could not find schedule missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_resource_fails_itself_and_its_dependents_only(host, bad, cause):
    run = host.apply(
        res("Class", "Inner", within="Stage[main]"),
        bad | {"within": ["Class[Inner]"]},
        touch(host, "direct", require=f"{bad['type']}[bad]"),
        touch(host, "indirect", subscribe="File[direct]"),
        touch(host, "after_class", require="Class[Inner]"),
        touch(host, "bystander"),
        flags=["--ruby=none"],
    ).expect(6)
    assert cause in run.output
    assert names(host.files) == {"bystander"}


def test_a_failure_holds_back_through_a_resource_that_tags_leave_out(host):
    chain = res("Exec", "/bin/false", tag="a"), res("Notify", "between", require="Exec[/bin/false]")
    host.apply(*chain, touch(host, "last", tag="a", require="Notify[between]"), flags=["--tags", "a"]).expect(4)
    assert not names(host.files)


@pytest.mark.parametrize("relationship", ["require", "subscribe", "before", "notify"])
def test_a_missing_reference_is_named_and_nothing_is_applied(host, relationship):
    run = host.apply(touch(host, "first"), touch(host, "second", **{relationship: "Exec[gone]"})).expect(1)
    assert "Exec[gone] for File[second] (file: /code/site.pp, line: 2)" in run.output
    assert not names(host.files)


def test_a_resource_answers_to_its_title_its_path_and_its_aliases(host):
    references = ["File[a]", "file[other]", f"File[{host.files}/a]", f"File[{host.files}//a/]"]
    checks = [res("Exec", n, command=f"/bin/ls {host.files}/a", require=it) for n, it in enumerate(references)]
    host.apply(*checks, touch(host, "a", alias=["other"])).expect(2)


def test_two_resources_for_one_path_do_not_fight(host):
    path = host.files / "a"
    run = host.apply(res("File", path, content="one"), res("File", "again", path=f"{path}/", content="two")).expect(6)
    assert "already managed" in run.output
    assert path.read_text() == "one"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--tags", "Web"], {"web", "both"}),
        (["--tags", "web,db"], {"web", "db", "both", "joined"}),
        (["--skip_tags", "db"], {"web", "plain"}),
        (["--tags", "web", "--skip_tags", "db"], {"web"}),
    ],
)
def test_tags_choose_resources_and_what_they_generate(host, flags, expected):
    tags = {"web": "web", "db": "db", "both": ["web", "db"], "plain": None}
    files = [touch(host, name, tag=tag) for name, tag in tags.items()]
    host.apply(*files, res("Concat_file", host.files / "joined", tag="db"), flags=flags).expect(2)
    assert names(host.files) == expected


def test_the_noop_flag_beats_noop_false_but_the_setting_does_not(host):
    resources = touch(host, "insistent", noop=False), touch(host, "plain")
    host.apply(*resources, flags=["--noop"]).expect(0)
    assert not names(host.files)
    create_files(host.state, "confdir/puppet.conf", text="[main]\nnoop = true\n")
    host.apply(*resources).expect(2)
    assert names(host.files) == {"insistent"}


def test_loglevel_sets_the_level_of_changes_but_not_of_failures(host):
    quiet = touch(host, "quiet", loglevel="debug"), res("Exec", "/bin/false", loglevel="debug")
    host.apply(touch(host, "loud", loglevel="warning"), *quiet).expect(6)
    levels = {log["source"].split("/Main/")[-1]: log["level"] for log in host.report()["logs"] if "[" in log["source"]}
    assert levels == {"File[loud]/ensure": "warning", "Exec[/bin/false]/returns": "err"}
    assert "File[quiet]" in host.events()


def test_a_schedule_lets_a_resource_run_once_a_period_and_noop_does_not_use_it_up(host):
    daily, never = res("Notify", "daily", schedule="daily"), res("Notify", "never", schedule="never")
    host.apply(daily, never, flags=["--noop"]).expect(0)
    for flags, expected in [([], {"daily"}), ([], set()), (["--ignoreschedules"], {"daily", "never"})]:
        host.apply(daily, never, flags=flags)
        assert set(host.events()) == {f"Notify[{name}]" for name in expected}


@pytest.mark.parametrize("kind", ["file", "exec", "zone"])
def test_purging_what_cannot_be_listed_fails(host, kind):
    host.apply(res("Resources", kind, purge=True), flags=["--ruby=none"]).expect(4)
