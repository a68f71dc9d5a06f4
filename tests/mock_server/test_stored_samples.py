"""What an earlier commit stored still opens. tests/stored/make.py shows how each file came about."""

import hashlib
import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from support.agent import catalog, load_yaml, res, snapshot
from support.files import names
from support.history import amend, ask
from support.mock_server import ONCE, MockServer, failure
from support.stored import (
    FILES,
    MOUNT_POINT,
    ORIGINAL,
    QUESTIONS,
    SAMPLES,
    SHOW_FACTS,
    authority_of,
    interrupted,
    restore,
)

# So that nothing is dropped for its age.
FOREVER = "--statettl=0"


@pytest.fixture(params=sorted(path.parent.name for path in SAMPLES.glob("*/modes.json")))
def sample(request):
    return SAMPLES / request.param


@pytest.fixture
def host(sample, tmp_path):
    host = restore(sample, tmp_path / "host")
    yield host
    assert not [name for name in names(host.root) if name.endswith(".bad")], "a file was taken for damaged"


@pytest.fixture
def server(sample, tmp_path):
    """It has the CA that signed the host's certificate."""
    with MockServer(tmp_path / "mock-server", authority_of(sample)) as server:
        yield server


def run_agent(host, server, *flags, code):
    host.run("--enable").expect(0)
    output = host.run(*ONCE, *server.flags, FOREVER, "--server_retry_delay=0", *flags).expect(code).output
    assert "Ignoring" not in output and "corrupt" not in output
    return output


def assert_contains(new, old, path="answer"):
    """Fields may be added within a format."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{path}.{key} is missing"
            assert_contains(new[key], value, f"{path}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), path
        for index, value in enumerate(old):
            assert_contains(new[index], value, f"{path}[{index}]")
    else:
        assert new == old, path


@pytest.mark.parametrize("question", QUESTIONS)
def test_history_why_and_status_answer_as_they_did(sample, host, question):
    old = json.loads((sample / f"answers/{question}.json").read_text())
    new = ask(host, *QUESTIONS[question], code=2 if question == "status" else 0)
    if question == "status":
        # Time adds problems.
        assert set(old.pop("problems")) <= set(new["problems"])
    assert_contains(new, old)


def test_a_new_run_continues_the_history(host, server):
    server.serve(res("File", FILES / "app.conf", mode="0640"), version=4)
    run_agent(host, server, code=2)
    assert sorted(run["number"] for run in ask(host, "history")["runs"]) == [1, 2, 3, 4]
    assert "mode: '0600' -> '0640'" in host.run("history", "diff", "3", "4").expect(0).output


def test_the_disable_lock_holds(host, server):
    assert "new disks" in host.run("--test", *server.flags).expect(1).output
    assert server.connections == 0


def test_the_key_and_certificates_are_used_as_they_are(host, server):
    before = snapshot(host.state / "ssldir")
    assert "Verified client certificate" in host.run("ssl", "verify", *server.flags).expect(0).output
    run_agent(host, server, code=0)
    assert not server.asked("certificate_request")
    assert snapshot(host.state / "ssldir") == before


def test_the_cached_catalog_is_applied_and_its_origin_known(host, server):
    server.persistent["catalog"] = failure(500)
    output = run_agent(host, server, code=2)
    assert "cached catalog from environment 'production' (version '3'" in output
    assert "fetched from localhost:" in output
    assert (host.files / "agent.checked").read_text() == "new"


def test_the_catalog_in_puppets_place_is_applied(host, server):
    shutil.rmtree(host.state / "vardir/client_data/ragent")
    assert "(version '3'" in run_agent(host, server, "--use_cached_catalog", code=2)
    assert (host.files / "agent.checked").read_text() == "new"


def test_the_spooled_report_is_sent_whole_and_first(host, server):
    [spooled] = (host.state / "vardir/ragent/reports").iterdir()
    _, body = spooled.read_bytes().split(b"\n", 1)
    run_agent(host, server, code=0)
    first, _ = server.asked("report")
    assert first.body == body and first.name == "node.test"
    assert not spooled.exists()


def test_the_errors_that_outlasted_their_retries_are_read(host, server):
    """The file is only written when the errors differ from those that were read."""
    errors = host.state / "vardir/state/ragent_lasting_errors.json"
    assert json.loads(errors.read_text())["errors"]
    run_agent(host, server, code=0)
    assert json.loads(errors.read_text())["errors"] == []


def test_the_agents_pending_refresh_is_made(host, server):
    server.serve(*interrupted("agent"))
    run_agent(host, server, code=2)
    assert f"File[{FILES}/agent.conf]" not in host.events()
    assert (host.files / "agent.restarted").exists()


def test_the_pending_refresh_of_apply_is_made(host):
    (host.root / "apply.json").write_text(json.dumps(catalog(*interrupted("apply"))))
    host.run("apply", f"--catalog={MOUNT_POINT}/apply.json", FOREVER).expect(0)
    assert f"File[{FILES}/apply.conf]" not in host.events()
    assert (host.files / "apply.restarted").exists()


def test_the_staging_list_leads_to_the_temporary_file(host, server):
    temporary = host.files / ".agent.checked.ragent-tmp"
    assert temporary.exists()
    run_agent(host, server, code=0)
    assert not temporary.exists()
    assert not list(host.state.glob("vardir/state/ragent_staging_*"))


def test_audited_values_and_times_carry_over(host, server):
    state = host.state / "vardir/state/state.yaml"
    before = load_yaml(state)
    (host.files / "audited").chmod(0o600)
    server.serve(res("File", FILES / "audited", audit="mode"))
    run_agent(host, server, "--no-exclude_unchanged_resources", code=0)
    [event] = host.events()[f"File[{FILES}/audited]"]
    assert (event["historical_value"], event["previous_value"]) == ("0644", "0600")
    after = load_yaml(state)
    assert after.keys() == before.keys()
    assert after["Exec[reload]"] == before["Exec[reload]"]


def test_the_transaction_store_tells_corrective_changes_from_intended_ones(host, server):
    (host.files / "app.conf").chmod(0o666)
    server.serve(res("File", FILES / "app.conf", mode="0600"), res("File", FILES / "secret", mode="0400"))
    run_agent(host, server, code=2)
    corrective = {reference: events[0]["corrective_change"] for reference, events in host.events().items()}
    assert corrective == {f"File[{FILES}/app.conf]": True, f"File[{FILES}/secret]": False}


def test_the_backup_is_listed_and_restored(host):
    checksum = hashlib.sha256(ORIGINAL).hexdigest()
    listing = host.run("filebucket", "list").expect(0).output
    assert listing.startswith(checksum) and listing.endswith(f" {FILES}/app.conf\n")
    host.run("filebucket", "restore", FILES / "app.conf", checksum).expect(0)
    assert (host.files / "app.conf").read_bytes() == ORIGINAL


def test_cached_core_external_and_custom_facts_are_used(host):
    (host.state / "vardir/facts.d/rack.txt").write_text("rack=fresh\n")
    facts = json.loads(subprocess.check_output(host.command(*SHOW_FACTS, "--ruby=none", "--render-as=json")))
    assert (facts["timezone"], facts["rack"], facts["row"]) == ("STORED", "stored", "stored")


@contextmanager
def process_named_puppet(directory):
    """A pid file counts only while its process lives under an agent's name."""
    (directory / "puppet").symlink_to("/bin/sh")
    with subprocess.Popen([directory / "puppet"], stdin=subprocess.PIPE) as process:
        yield process.pid


def test_status_reads_what_a_run_and_the_daemon_published(host, tmp_path):
    with process_named_puppet(tmp_path) as pid:
        for name in ("vardir/state/agent_catalog_run.lock", "rundir/agent.pid"):
            (host.state / name).write_text(str(pid))
        for name in ("agent.json", "daemon.json"):
            amend(host.state / "vardir/state/ragent" / name, pid=pid)
        status = ask(host, "status", code=2)
    assert status["running"]["resource"] == f"File[{FILES}/agent.checked]"
    assert status["daemon"]["next_run"]


def test_swapping_back_goes_by_the_record(host):
    """Puppet's service was enabled but stopped. Without the record, nothing would be done."""
    host.run("swap", "--back", "--force").expect(0)
    calls = (host.root / "systemctl.log").read_text().splitlines()
    assert "enable puppet.service" in calls and "start puppet.service" not in calls
    assert not (host.root / "var-lib/ragent").exists()
