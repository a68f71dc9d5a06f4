"""Services on a host without systemd. Tests that use `twins` have Puppet as their oracle."""

import pytest

from support.agent import res

SCRIPT = """\
#!/bin/sh
### BEGIN INIT INFO
# Provides: {name}
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
[ $1 = status ] || echo {name} $1 >>/root/calls
daemon="--pidfile /run/{name}.pid --exec /usr/local/bin/{name}d"
case $1 in
  start) start-stop-daemon --start $daemon --background --make-pidfile -- infinity ;;
  stop) start-stop-daemon --stop $daemon --retry 5 ;;
  status) start-stop-daemon --status $daemon ;;
esac
"""
STATE = ["cat /root/calls; find /etc/rc?.d -name 'S*' | sort; ps -eo args | grep ^/usr/local/bin/ | sort"]
TRIGGER = res("Exec", "/bin/true")


def service(title, **parameters):
    return res("Service", title, **parameters)


def add(host, *names, directory="/etc/init.d"):
    for name in names:
        host.write(f"{directory}/{name}", SCRIPT.format(name=name), "755")
        host.sh(f"cp /bin/sleep /usr/local/bin/{name}d; touch /root/calls")


def test_init_scripts(twins):
    add(twins, "one", "two", "three", "four")
    resources = [
        service("one", ensure="running", enable=True, subscribe="Exec[/bin/true]"),
        service("second", name="two", ensure=True, hasstatus=False, pattern="bin/twod"),
        service("three", ensure="stopped", enable="true"),
        service("four", ensure="running"),
        service("missing", ensure="stopped", enable=False),
    ]
    twins.ours.ragent.apply(TRIGGER, *resources, flags=["--noop"])
    twins.apply(TRIGGER, *resources, same=STATE).expect(2)
    twins.apply(
        TRIGGER,
        service("one", subscribe="Exec[/bin/true]"),
        service("two", ensure="running", hasrestart=True, subscribe="Exec[/bin/true]"),
        service("three", subscribe="Exec[/bin/true]"),
        service("four", ensure=False),
        service("missing", ensure="running"),
        same=STATE,
    ).expect(6)
    assert twins.ours.sh("tail -4 /root/calls") == "one stop\none start\ntwo restart\nfour stop\n"
    assert twins.ours.ragent.report()["resource_statuses"]["Service[one]"]["provider_used"] == "debian"


def test_base_and_own_commands(twins):
    add(twins, "one", "two")
    own = {verb: f"echo own {verb} >>/root/calls; /etc/init.d/two {verb}" for verb in ("start", "stop", "restart")}
    own |= {"status": "/etc/init.d/two status", "provider": "base"}
    plain = {"provider": "base", "binary": "/etc/init.d/one start", "pattern": r"oned\sinfinity"}

    def both(**parameters):
        resources = service("one", **plain, **parameters), service("two", **own, **parameters)
        twins.apply(TRIGGER, *resources, same=STATE).expect(2)

    both(ensure="running")
    assert twins.ours.succeeds("pgrep oned && pgrep twod")
    twins.apply(TRIGGER, service("two", **own, subscribe="Exec[/bin/true]"), same=STATE).expect(2)
    both(ensure="stopped")
    assert not twins.ours.succeeds("pgrep oned || pgrep twod")


def test_disabling_an_init_script(throwaway):
    add(throwaway, "one")
    for enable, links in ((True, 4), (False, 0), (True, 4)):
        throwaway.ragent.apply(service("one", enable=enable)).expect(2)
        throwaway.ragent.apply(service("one", enable=enable)).expect(0)
        assert len(throwaway.sh("find /etc/rc?.d -name 'S??one'").split()) == links


def test_a_script_in_another_directory(throwaway):
    add(throwaway, "one.sh", directory="/opt/scripts")
    resource = service("one", ensure="running", provider="init", path="/nowhere:/opt/scripts")
    throwaway.ragent.apply(resource).expect(2)
    throwaway.ragent.apply(resource).expect(0)


def test_a_real_daemon_from_its_package(throwaway):
    resources = [res("Package", "cron"), service("cron", ensure="running", enable=True, require="Package[cron]")]
    throwaway.ragent.apply(*resources, flags=["--noop"]).expect(0)
    throwaway.ragent.apply(*resources).expect(2)
    throwaway.ragent.apply(*resources).expect(0)
    assert throwaway.succeeds("pgrep -x cron")


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (service("missing", ensure="running"), "Could not find init script for 'missing'"),
        (service("../../bin/true", ensure="running"), "must not contain '/'"),
        (service("one", ensure="present"), "Parameter ensure must be one of"),
        (service("one", enable="mask"), "must have features 'maskable'"),
        (service("one", ensure="running", provider="systemd"), "systemd is not running"),
        (service("nothing-here", ensure="running", provider="base"), "must specify a start command or a binary"),
        (service("one", ensure="running", start="echo sorry; exit 3"), "returned 3: sorry"),
        (service("one", ensure="stopped", provider="base", pattern="("), "not a valid regular expression"),
    ],
)
def test_a_bad_request_fails(throwaway, resource, message):
    assert message in throwaway.ragent.apply(resource).expect(4).output
