"""Reads what the agent tells of its runs, and moves them in time."""

import json
import subprocess


def ask(host, *arguments, code=0):
    """Standard output alone must be the JSON."""
    command = host.command(*arguments, "--json")
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=180)
    assert done.returncode == code, done
    answer = json.loads(done.stdout)
    assert answer["format"] == 1
    return answer


def history_files(host, directory="runs"):
    return sorted((host.state / "vardir/state/ragent" / directory).iterdir())


def amend(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def age_runs(host, seconds):
    for path in history_files(host):
        record = json.loads(path.read_text())
        times = ("time", "cached_since", "last_success")
        amend(path, **{name: record[name] - seconds for name in times if record[name]})


def until_released(host):
    """A command that makes the file `held`, and ends once there is a file `go`."""
    return f"/bin/sh -c 'touch {host.files}/held; until [ -e {host.files}/go ]; do sleep 0.05; done'"


def verdict(host, code, *flags):
    return host.run("status", *flags).expect(code).output.splitlines()[0]
