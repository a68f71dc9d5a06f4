"""Units are watched on systemd's own socket."""

from support.agent import res
from support.watching import changed
from support.watching_guest import UNIT, watching_in

ONESHOT = "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo >>/run/oneshots'\n"


def test_a_unit_that_is_stopped_killed_or_disabled_is_repaired(guest, mock_server, tmp_path):
    guest.write("/lib/systemd/system/kept.service", UNIT)
    guest.write("/lib/systemd/system/once.service", ONESHOT)
    guest.write("/lib/systemd/system/real.service", UNIT)
    guest.sh("ln -s real.service /lib/systemd/system/nickname.service; systemctl daemon-reload")
    resources = [res("Service", "kept", ensure="running", enable=True), res("Service", "once", ensure="running")]
    resources += [res("Service", "nickname", ensure="running")]
    with watching_in(guest, tmp_path, mock_server, *resources) as daemon:
        steps = [
            "systemctl restart kept; systemctl stop kept",
            "kill -9 $(systemctl show --property=MainPID --value kept)",
            "systemctl disable kept",
            "systemctl daemon-reexec; systemctl stop real",
        ]
        for number, step in enumerate(steps, 2):
            guest.sh(step)
            daemon.wait_for(f"test -e {daemon.own}/runs/*{number}.repair.json")
            assert guest.sh("systemctl is-active kept real; systemctl is-enabled kept") == "active\nactive\nenabled\n"
        full, *repairs = daemon.records()
        assert [changed(repair) for repair in repairs] == [{"Service[kept]"}] * 3 + [{"Service[nickname]"}]
        assert full["command"] == "agent" and len(mock_server.asked("catalog")) == 1
        assert guest.sh("cat /run/oneshots") == "\n"
