"""A mount namespace with its own /etc, crontabs, users and scratch directory, for the types that edit shared files."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.agent import Host

# Only root can write to the directories that lead here, and every sandbox has it at the same path.
SCRATCH = "/var/local"
HOME = f"{SCRATCH}/home"

SET_UP = f"""
mount -t tmpfs -o mode=755 scratch {SCRATCH}
cp -a /etc {SCRATCH}/.etc
mount --bind {SCRATCH}/.etc /etc
mount -t tmpfs -o mode=755 cron /var/spool/cron
install -d -m 1730 -g crontab /var/spool/cron/crontabs
rm -rf /etc/yum* /etc/aliases /etc/ssh/ssh_known_hosts
mkdir -p /etc/ssh /etc/yum.repos.d
: >/etc/fstab
id=4100
for user in alice bob; do
  id=$((id + 1))
  echo "$user:x:$id:$id::{HOME}/$user:/bin/sh" >>/etc/passwd
  echo "$user:x:$id:" >>/etc/group
  install -d -o $id -g $id {HOME}/$user
done
echo ready
exec cat
"""


class Sandbox:
    def __init__(self, pid, agent):
        self.root = Path(f"/proc/{pid}/root")
        self.agent = agent
        self.prefix = ["nsenter", f"--target={pid}", "--mount"]

    def __truediv__(self, path):
        return self.root / path.lstrip("/")

    def sh(self, script, **options):
        command = [*self.prefix, "sh", "-ec", script]
        return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout

    def apply(self, *resources, agent=None, **options):
        return (agent or self.agent).apply(*resources, prefix=self.prefix, **options)

    def crontab(self, user):
        return self.sh(f"crontab -u {user} -l")

    def set_crontab(self, user, text):
        self.sh(f"crontab -u {user} -", input=text)

    def mounts(self):
        """The options of each mount below the scratch directory."""
        rows = [line.split() for line in self.sh("cat /proc/self/mounts").splitlines()]
        return {row[1]: row[3].split(",") for row in rows if row[1].startswith(f"{SCRATCH}/")}


@contextmanager
def sandbox(directory):
    command = ["unshare", "--mount", "sh", "-ec", SET_UP]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield Sandbox(holder.pid, Host(directory))


def failed(agent):
    """The resources that failed in the last run."""
    return {ref for ref, status in agent.report()["resource_statuses"].items() if status["failed"]}
