"""Output, history and runs where they need Ruby, Puppet's words or the installed version."""

import gzip
import json
import re
import shutil
import signal
from dataclasses import replace

from support.agent import RAGENT, Oracle, res
from support.examples import Example
from support.history import ask, history_files
from support.mock_server import eventually, running
from support.scenarios import create_files


def test_the_result_of_a_deferred_function_is_not_kept(host):
    call = {"__ptype": "Deferred", "name": "join", "arguments": [["/bin/echo", "hunter2"], " "]}
    host.apply(res("Exec", "late", command="/bin/true", refresh=call), flags=("--modulepath", host.files)).expect(2)
    outline = history_files(host, "catalogs")[0].read_text()
    assert "Deferred('join')" in outline and "hunter2" not in outline


def test_the_plan_of_a_noop_run(host, mock_server):
    create_files(host.files, "app.conf", mode=0o644)
    mock_server.serve(
        res("File", host.files / "app.conf", mode="0600", notify="Exec[reload]"),
        res("Exec", "reload", command="/bin/true", refreshonly=True),
    )
    plan = ask(host, "--noop", "--summarize")
    assert (plan["result"], plan["counts"]["pending"]) == ("pending", 2)
    with Example(host, "operating.md", "plan") as page:
        changes = "".join(json.dumps(change, separators=(",", ":")) + "\n" for change in plan["changes"])
        page.show("ragent --noop --json 2>/dev/null | jq -c '.changes[]'", changes)
    made = ask(host, "--test", code=2)["changes"]
    assert [(it["resource"], it["property"], it["to"], it["noop"]) for it in made] == [
        (it["resource"], it["property"], it["to"], False) for it in plan["changes"]
    ]


def test_evaltrace_has_puppets_words(host, tmp_path):
    def traced(agent):
        output = agent.apply(res("Notify", "a"), flags=("--evaltrace", "--verbose")).output
        return [re.sub(r"[\d.]+", "N", line) for line in output.splitlines() if re.match(r"Info: .*Notify\[a]: ", line)]

    ours = traced(host)
    assert len(ours) == 2 and ours == traced(Oracle(tmp_path / "puppet"))


def test_why_knows_the_files_below_a_plugins_path(host, tmp_path):
    (types := tmp_path / "modules/site/lib/puppet/type").mkdir(parents=True)
    (types / "checkout.rb").write_text("Puppet::Type.newtype(:checkout) { newparam(:path, namevar: true) }")
    host.apply(res("Checkout", host.files), flags=[f"--modulepath={tmp_path}/modules"]).expect(0)
    assert f"Checkout[{host.files}]" in host.run("why", host.files / "src/main.c").expect(0).output


def test_each_run_is_the_binary_installed_at_the_time(host, mock_server, systemd):
    host.program = shutil.copy(RAGENT, host.state / "ragent")
    with running(host, "--no-daemonize", env=systemd.environment) as daemon:
        systemd.wait_for("STATUS=The last run changed nothing")
        upgrade = host.state / "upgrade"
        upgrade.write_text(f'#!/bin/sh\nexec {RAGENT} "$@" --puppet_version 8.1.0\n')
        upgrade.chmod(0o755)
        upgrade.rename(host.program)
        daemon.send_signal(signal.SIGUSR1)
        eventually(lambda: len(mock_server.reports()) == 2)
    assert [report["puppet_version"] for report in mock_server.reports()] == ["7.23.0", "8.1.0"]


def test_a_run_keeps_one_connection_and_takes_gzip(host, mock_server):
    mock_server.files["production"] = {f"modules/m/{n}": b"x" for n in range(8)}
    mock_server.serve(*(res("File", host.files / f"{n}", source=f"puppet:///modules/m/{n}") for n in range(8)))
    mock_server.persistent["catalog"] = lambda right: replace(
        right, body=gzip.compress(json.dumps(right.body).encode()), headers={"Content-Encoding": "gzip"}
    )
    host.run("--test", "--http_keepalive_timeout", "5m", "--http_extra_headers", "X-Site:a").expect(2)
    assert mock_server.connections == 1
    assert {(request.headers["X-Site"], request.headers["X-Puppet-Version"]) for request in mock_server.log} == {
        ("a", "7.23.0")
    }
