"""The samples in tests/stored: what earlier commits wrote, byte for byte, and a host on which they can be used."""

import json
import shutil
from pathlib import Path

from support.agent import Host, res
from support.authority import Authority, Identity

SAMPLES = Path(__file__).parents[1] / "stored"
# Stored files name absolute paths, so the agent sees every host's scratch directory here.
MOUNT_POINT = Path("/var/local")
FILES = MOUNT_POINT / "files"
ORIGINAL = b"from before ragent\n"

MOUNTS = f"""
mount --bind "$0" {MOUNT_POINT}
mount --bind {MOUNT_POINT}/var-lib /var/lib
mount -t tmpfs run /run
mkdir -p /run/systemd/system
cd /
exec "$@"
"""
# To it, Puppet's service is enabled but stopped, and ragent's units are neither.
MOCK_SYSTEMCTL = f"""#!/bin/sh
case "$*" in
show*) echo LoadState=loaded ;;
"is-enabled puppet.service") echo enabled ;;
is-enabled*) echo disabled ;;
*) echo "$*" >>{MOUNT_POINT}/systemctl.log ;;
esac
"""
# It accepts any file, but not while `pause` exists.
VALIDATOR = f"""#!/bin/sh
touch {MOUNT_POINT}/validating
while [ -e {MOUNT_POINT}/pause ]; do sleep 0.05; done
"""
FACTER_CONF = """facts: {
  blocklist: [ EC2, az_metadata, gce, cloud ]
  ttls: [ { timezone: 36500 days }, { "rack.txt": 36500 days }, { row: 36500 days } ]
}"""
SHOW_FACTS = ("facts", "show", f"--config-file={MOUNT_POINT}/facter.conf")
# The commands whose JSON is stored with the samples.
QUESTIONS = {
    "history": ("history",),
    "history-show-1": ("history", "show", "1"),
    "history-show-2": ("history", "show", "2"),
    "history-show-3": ("history", "show", "3"),
    "history-diff": ("history", "diff", "1", "3"),
    "why-changed": ("why", FILES / "app.conf"),
    "why-skipped": ("why", "Notify[migrated]"),
    "status": ("status",),
}


class SampleHost(Host):
    """Its agent is root in a user namespace, with `root` at the mount point, and a /var/lib and /run of its own."""

    def __init__(self, root):
        super().__init__(root)
        self.root = root
        for directory in ("bin", "var-lib"):
            (root / directory).mkdir(exist_ok=True)
        for name, script in {"systemctl": MOCK_SYSTEMCTL, "validate": VALIDATOR}.items():
            (root / "bin" / name).write_text(script)
            (root / "bin" / name).chmod(0o755)
        (root / "facter.conf").write_text(FACTER_CONF)
        self.variables = [f"PATH={MOUNT_POINT}/bin:/usr/bin:/bin"]

    def command(self, *arguments):
        agent = [word.replace(str(self.root), str(MOUNT_POINT)) for word in super().command(*arguments)]
        namespace = ["unshare", "--map-root-user", "--mount", "sh", "-ec", MOUNTS, str(self.root)]
        return [*namespace, "env", "-i", *self.variables, *agent]


def interrupted(name):
    """The resources of a run that is killed at its second file, when the refresh for the first is still pending."""
    return [
        res("File", FILES / f"{name}.conf", content="new", notify=["Exec[restart]", f"File[{FILES}/{name}.checked]"]),
        res("File", FILES / f"{name}.checked", content="new", validate_cmd=f"{MOUNT_POINT}/bin/validate %"),
        res("Exec", "restart", command=f"/usr/bin/touch {FILES}/{name}.restarted", refreshonly=True),
    ]


def restore(sample, root):
    """Git keeps neither modes nor empty directories, so modes.json has them."""
    for name, mode in json.loads((sample / "modes.json").read_text()).items():
        if name.endswith("/"):
            (root / name).mkdir(parents=True)
        else:
            shutil.copyfile(sample / "host" / name, root / name)
        (root / name).chmod(int(mode, 8))
    return SampleHost(root)


def authority_of(sample):
    root = Identity.load((sample / "ca/root.pem").read_bytes())
    signer = Identity.load((sample / "ca/signer.pem").read_bytes())
    return Authority(root, signer)
