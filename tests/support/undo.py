"""Reads what `ragent undo` says and keeps, and makes up hosts and catalogs for it."""

import json
import os
from pathlib import Path

from support.agent import describe, paths_below, res


def undo(host, *flags, code=0, **options):
    """By result, each item as `first resource: message`."""
    output = host.run("undo", "--json", "--log_level=err", *flags, **options).expect(code).output
    results = {}
    for item in json.loads(output)["items"]:
        results.setdefault(item["result"], []).append(f"{item['resources'][0]}: {item['message']}")
    return results


def records(host):
    """The oldest first."""
    store = host.state / "vardir/ragent/undo"
    return sorted(store.iterdir()) if store.exists() else []


def is_kept(host, content):
    """Whether a record holds it."""
    return any(content.encode() in path.read_bytes() for record in records(host) for path in record.iterdir())


def exact_snapshot(root):
    """Also has the times of files, and extended attributes."""

    def details(path):
        attributes = {name: os.getxattr(path, name) for name in os.listxattr(path, follow_symlinks=False)}
        return describe(path), attributes, path.lstat().st_mtime_ns if path.is_file() and not path.is_symlink() else 0

    return {str(path.relative_to(root)): details(path) for path in paths_below(root)}


NAMES = ["a", "b", "c.log", "d e", "\udcff"]
FILE_MODES = [0o600, 0o640, 0o644, 0o755]
DIRECTORY_MODES = [0o700, 0o750, 0o755]


def grow_tree(chance, directory: Path, depth=2):
    for name in chance.sample(NAMES, chance.randint(1, len(NAMES))):
        path = directory / name
        kind = chance.choice(["file", "file", "link", "directory", "fifo"] if depth else ["file", "link"])
        if kind == "file":
            path.write_text("".join(f"k{chance.randint(1, 3)}={n}\n" for n in range(chance.randint(0, 3))))
            path.chmod(chance.choice(FILE_MODES))
        elif kind == "link":
            path.symlink_to(chance.choice(["a", "b", "nowhere"]))
        elif kind == "fifo":
            os.mkfifo(path)
        else:
            path.mkdir(chance.choice(DIRECTORY_MODES))
            grow_tree(chance, path, depth - 1)


def random_catalog(chance, root: Path, source: Path, owners=()):
    """Its resources may contradict each other or fail. An undo must cope with that too."""
    names = [name for name in NAMES if name.isprintable()]
    paths = [root / name for name in names] + [root / one / other for one in names[:2] for other in names]
    resources = []
    for number, path in enumerate(chance.sample(paths, chance.randint(3, 9))):
        common = {"force": True, "owner": chance.choice([None, *owners]), "backup": chance.choice([None, None, ".old"])}
        choices = [
            res("File", path, content=f"k1={number}\n", mode=f"{chance.choice(FILE_MODES):04o}", **common),
            res("File", path, ensure="absent", force=True),
            res("File", path, ensure="link", target=chance.choice(names), **common),
            res("File", path, ensure="directory", recurse=True, purge=chance.random() < 0.5, mode="0750", **common),
            res("File", path, source=source, recurse=True, purge=True, **common),
            res("File", path, mode=f"{chance.choice(DIRECTORY_MODES):04o}", **common),
            res("Tidy", path, recurse=True, rmdirs=chance.random() < 0.5, matches=chance.choice(["*", "*.log"])),
        ]
        resources.append(chance.choice(choices))
        if chance.random() < 0.4:
            edits = [
                res("File_line", f"line{number}", path=path, line=f"k2={number}"),
                res("Ini_setting", f"setting{number}", path=path, setting="k3", value=number),
                res("Host", f"host{number}", ip="192.0.2.1", target=path),
            ]
            resources += chance.sample(edits, chance.randint(1, 3))
    return resources
