"""Services under real systemd, in a qemu guest."""

from support import shipped
from support.agent import res
from support.packages import commands
from support.throwaway import comparable

PLAIN = "[Service]\nExecStart=/bin/sleep infinity\n"
WANTED = PLAIN + "[Install]\nWantedBy=multi-user.target\n"
TRIGGER = res("Exec", "/bin/true")


def service(title, **parameters):
    return res("Service", title, **parameters)


def add(guest, units):
    """Units go where a package would put them, since a unit in /etc can't be masked."""
    guest.sh("".join(f"printf '%s' '{text}' >/lib/systemd/system/{name}.service\n" for name, text in units.items()))


def main_pid(guest, name):
    return guest.sh(f"systemctl show --property=MainPID --value {name}")


def test_agrees_with_puppet(guest):
    """Each agent gets its own copy of every unit. Puppet is slow in a guest, so it runs once."""
    # name: unit file, what is done to it beforehand, parameters
    cases = {
        "start": (WANTED, None, {"ensure": "running", "enable": True}),
        "stop": (WANTED, "enable --now", {"ensure": "stopped"}),
        "enable": (WANTED, None, {"enable": True}),
        "disable": (WANTED, "enable --now", {"ensure": "running", "enable": False}),
        "mask": (WANTED, "enable", {"enable": "mask"}),
        "unmask": (WANTED, "mask", {"ensure": "running"}),
        "masked": (WANTED, "mask", {"enable": False}),
        "static": (PLAIN, None, {"enable": False}),
        "indirect": (PLAIN + "[Install]\nAlso=other.socket\n", None, {"enable": True}),
        "fail": ("[Service]\nType=oneshot\nExecStart=/bin/false\n", None, {"ensure": "running"}),
    }
    sides = {"a": guest.puppet, "b": guest.ragent}
    add(guest, {f"{side}-{name}": unit for side in sides for name, (unit, _, _) in cases.items()})
    for verb in ("enable --now", "enable", "mask"):
        names = [f"{side}-{name}" for side in sides for name, case in cases.items() if case[1] == verb]
        guest.sh(f"systemctl {verb} {' '.join(names)}")
    results = []
    for side, agent in sides.items():
        resources = [service(name, name=f"{side}-{name}", **case[2]) for name, case in cases.items()]
        agent.apply(*resources, service("missing", ensure="stopped", enable=False)).expect(6)
        names = " ".join(f"{side}-{name}" for name in cases)
        states = guest.run(f"systemctl is-enabled {names} || :; systemctl is-active {names}").output.split()
        results.append((comparable(agent.events()), states))
    assert results[1] == results[0]

    again = guest.ragent.apply(*resources[:-1], flags=["--debug"]).expect(0)
    assert [line.split()[1] for line in commands(again, "systemctl")] == ["show", "is-enabled"]


def test_a_changed_unit_is_reloaded_and_restarted_once(guest):
    def apply(seconds):
        unit = res("File", "/etc/systemd/system/edited.service", content=PLAIN.replace("infinity", str(seconds)))
        watcher = service("edited", ensure="running", subscribe="File[/etc/systemd/system/edited.service]")
        run = guest.ragent.apply(unit, watcher, flags=["--debug"]).expect(2)
        assert guest.sh(f"ps -o args= {main_pid(guest, 'edited')}") == f"/bin/sleep {seconds}\n"
        return [verb for line in commands(run, "systemctl") if "start" in (verb := line.split()[1])]

    assert apply(9001) == ["start"]
    assert apply(9002) == ["restart"]


def test_refresh_leaves_a_stopped_unit_and_noop_leaves_all(guest):
    add(guest, {"asleep": WANTED, "awake": WANTED})
    guest.sh("systemctl start awake")
    before = main_pid(guest, "awake")
    resources = [TRIGGER, *(service(name, subscribe="Exec[/bin/true]") for name in ("asleep", "awake"))]
    guest.ragent.apply(*resources, flags=["--noop"])
    assert main_pid(guest, "awake") == before
    guest.ragent.apply(*resources).expect(2)
    assert main_pid(guest, "awake") not in (before, "0\n")
    assert main_pid(guest, "asleep") == "0\n"


def test_templates_and_other_kinds_of_unit(guest):
    add(guest, {"worker@": WANTED, "spare@": WANTED, "tick": PLAIN})
    guest.write("/lib/systemd/system/tick.timer", "[Timer]\nOnActiveSec=1d\n[Install]\nWantedBy=timers.target\n")
    resources = [
        service("spare@", ensure="stopped", enable="mask"),
        service("worker@1", ensure="running", enable=True),
        service("worker@2.service", ensure="stopped", enable=False),
        service("tick.timer", ensure="running", enable=True),
    ]
    guest.ragent.apply(*resources).expect(2)
    guest.ragent.apply(*resources).expect(0)
    states = guest.run("systemctl is-enabled spare@ worker@1 worker@2 tick.timer; systemctl is-active worker@1").output
    assert states.split() == ["masked", "enabled", "disabled", "enabled", "active"]


def test_a_link_removed_behind_systemds_back_is_noticed(guest):
    add(guest, {"drifts": WANTED})
    guest.sh("systemctl enable --now drifts")
    guest.ragent.apply(service("drifts", enable=True)).expect(0)
    guest.sh("rm /etc/systemd/system/multi-user.target.wants/drifts.service")
    guest.ragent.apply(service("drifts", enable=True)).expect(2)


def test_an_init_script_under_systemd(guest):
    header = "### BEGIN INIT INFO\n# Provides: elder\n# Default-Start: 2 3 4 5\n# Default-Stop: 0\n### END INIT INFO\n"
    guest.write("/etc/init.d/elder", f"#!/bin/sh\n{header}echo $1 >>/root/elder\n", "755")
    for wanted in (True, False):
        resources = service("control", enable=True), service("elder", ensure=wanted, enable=wanted)
        guest.ragent.apply(*resources).expect(2)
        guest.ragent.apply(*resources).expect(0)
    assert guest.sh("cat /root/elder") == "start\nstop\n"


def test_a_failure_quotes_the_journal_and_holds_back_dependents(guest):
    add(
        guest,
        {"sulky": '[Service]\nType=oneshot\nExecStart=/bin/sh -c "echo out of $((6*7)) teapots; sleep 1; false"\n'},
    )
    dependent = res("File", "/root/dependent", ensure="file", require="Service[sulky]")
    run = guest.ragent.apply(service("sulky", ensure="running"), dependent, service("s*", ensure="stopped")).expect(4)
    assert "Systemd start for sulky failed!" in run.output
    assert "out of 42 teapots" in run.output
    assert "must not contain '*'" in run.output
    assert not guest.succeeds("test -e /root/dependent")


def test_resource_lists_units(guest):
    listed = guest.ragent.run("resource", "service").expect(0).output
    entry = listed.split("service { 'control.service':")[1].split("}")[0]
    assert "'running'" in entry and "'true'" in entry


def test_a_name_that_is_a_number_and_a_runtime_mask(guest):
    add(guest, {"389": WANTED, "hidden": WANTED})
    guest.sh("systemctl mask --runtime hidden")
    resources = service("389", ensure="running"), service("hidden", ensure="running", enable=True)
    guest.ragent.apply(*resources).expect(2)
    guest.ragent.apply(*resources).expect(0)


def test_a_change_does_not_cost_a_question_about_every_unit(guest):
    units = [service(f"unknown-{number}", ensure="stopped") for number in range(100)]
    for at in range(5, 0, -1):
        units.insert(at, res("Exec", f"/bin/true {at}"))
    shown = commands(guest.ragent.apply(*units, flags=["--debug"]).expect(2), "systemctl")
    # After a change, at most 64 units are read ahead. All that remain would come to nearly 600.
    assert sum(line.count(" unknown-") for line in shown) < 400


def test_the_timer_spreads_its_first_run_and_then_keeps_its_interval(guest):
    def shown(unit, name):
        return guest.sh(f"systemctl show --value --property={name} {unit}").strip()

    for name in ("ragent.timer", "ragent-splay.timer"):
        guest.write(f"/run/systemd/system/{name}", (shipped.PROJECT / "packaging/systemd" / name).read_bytes())
    guest.write("/run/systemd/system/ragent-run.service", "[Service]\nType=oneshot\nExecStart=/bin/true\n")
    guest.sh("systemctl daemon-reload; systemctl start ragent.timer")
    assert shown("ragent-splay.timer", "ActiveState") == "active"
    assert shown("ragent-splay.timer", "RandomizedDelayUSec") == "30min"
    guest.sh("systemctl start ragent-run.service")
    started = int(shown("ragent-run.service", "InactiveExitTimestampMonotonic"))
    due = guest.sh(f"systemd-analyze timespan '{shown('ragent.timer', 'NextElapseUSecMonotonic')}'").splitlines()[1]
    guest.sh("systemctl stop ragent.timer")
    assert shown("ragent-splay.timer", "ActiveState") == "inactive"
    guest.sh("rm /run/systemd/system/ragent*; systemctl daemon-reload")
    assert int(due.split()[-1]) - started == 30 * 60 * 10**6


def test_undo_has_units_read_their_old_files_and_takes_back_new_ones(guest):
    unit, new = "/etc/systemd/system/undone.service", "/etc/systemd/system/brief.service"
    guest.write(unit, "[Service]\nExecStart=/bin/sleep 100001\n")
    add(guest, {"barred": WANTED})
    guest.sh("systemctl mask barred; systemctl start undone")
    guest.ragent.apply(
        res("File", unit, content="[Service]\nExecStart=/bin/sleep 100002\n", notify="Service[undone]"),
        service("undone", ensure="running"),
        res("File", new, content=WANTED),
        service("brief", ensure="running", enable=True),
        service("barred", ensure="running"),
    ).expect(2)
    guest.ragent.run("undo").expect(0)
    assert "100001" in guest.sh(f"cat /proc/{main_pid(guest, 'undone').strip()}/cmdline")
    assert guest.run("systemctl is-active brief barred").output.split() == ["inactive"] * 2
    assert guest.succeeds("test -L /etc/systemd/system/barred.service; ! find /etc/systemd -name 'brief*' | grep .")
    guest.ragent.run("undo", "--lift").expect(0)
