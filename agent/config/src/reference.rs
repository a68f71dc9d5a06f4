//! Writes the settings reference from the tables.

use std::fmt::Write;

use ragent_release::{DEFAULTS, DIRECTORIES};

use crate::others::{REFUSED, UNUSED};
use crate::table::{FROM_HOST_NAME, FROM_LAYOUT, FROM_RELEASE, TABLE};

const INTRODUCTION: &str = "\
# Settings

This page is the output of `ragent config reference`.

ragent reads the host's `puppet.conf`. A flag beats the command's section, which beats `[main]`. The agent and `ssl`
read `[agent]`; the other commands read `[user]`.

| Where | Form |
|---|---|
| Flag | `--server NAME` or `--server=NAME`; for a boolean, `--noop` or `--no-noop`. Dashes and underscores are alike |
| File | `name = value`, with comments on lines of their own that start with `#`. The first of two equal names counts |
| Reference | `$name` stands for another setting's value |
| Duration | one whole number with an optional `s`, `m`, `h`, `d` or `y` |
| Size | one whole number of bytes, or of KiB, MiB or GiB with `k`, `m` or `g` |
| List | items joined by commas |
| Path | in the file, `{owner = root, group = service, mode = 644}` may follow. `service` below is short for both owner and group |

A line that can't be understood, or a bad value, stops the command with the file and line. A name that is not a
setting is passed over, and the agent mentions it under `--verbose`.
";

const RELEASES: &str = "
## Releases

ragent follows the Puppet or OpenVox agent that is installed, and Puppet 8.10 on a host that has none. It reads the
version from the agent's library, without starting Ruby. `ragent config print` and `ragent check` name the agent.
[More follows from it](compatibility.md#releases) than these defaults.

| Setting | Puppet 7 | Later |
|---|---|---|";

const LAYOUTS: &str = "
## Layouts

`auto` follows the agent that is installed, then the keys and the `puppet.conf` that exist, and is `aio` on a bare host.
The path for users other than root is in brackets.

| Setting | `aio`: the vendors' packages, and gems | `debian`: Debian, Ubuntu | `fedora`: Fedora, EPEL |
|---|---|---|---|";

/// The text of `docs/settings.md`.
pub fn reference() -> String {
    let mut page = INTRODUCTION.to_owned();
    let mut add = |line: String| _ = writeln!(page, "{line}");
    for rows in TABLE.chunk_by(|one, next| one.group == next.group) {
        add(format!("\n## {}\n\n| Setting | Kind | Default | Meaning |\n|---|---|---|---|", rows[0].group));
        for row in rows {
            let default = match row.default.replace("owner = service, group = service", "service") {
                text if text.is_empty() => text,
                text if text == FROM_HOST_NAME => "the host's full name".to_owned(),
                text if text == FROM_RELEASE => "[by release](#releases)".to_owned(),
                text if text.starts_with(FROM_LAYOUT) => text.replace(FROM_LAYOUT, "[by layout](#layouts)"),
                text => format!("`{text}`"),
            };
            add(format!("| `{}` | {} | {default} | {} |", row.name, row.kind, row.doc));
        }
    }
    add(RELEASES.to_owned());
    for (name, first, changes) in DEFAULTS {
        let first = if first.is_empty() { "empty".to_owned() } else { format!("`{first}`") };
        let changes = Vec::from_iter(changes.iter().map(|(since, value)| format!("`{value}` from {since}")));
        add(format!("| `{name}` | {first} | {} |", changes.join("; ")));
    }
    add(LAYOUTS.to_owned());
    for (name, defaults) in DIRECTORIES {
        let cells = defaults.map(|[of_root, of_others]| match of_root == of_others {
            true => format!("`{of_root}`"),
            false => format!("`{of_root}` (`{of_others}`)"),
        });
        add(format!("| `{name}` | {} |", cells.join(" | ")));
    }
    add("\n## Refused\n\nAny other value stops the command.\n\n| Setting | Only value | Why |\n|---|---|---|"
        .to_owned());
    for (name, value, reason) in REFUSED {
        add(format!("| `{name}` | `{value}` | {reason} |"));
    }
    add("\n## Accepted and unused\n\nThese steer a server, another Puppet command, or the detail of Puppet's logs.\n"
        .to_owned());
    for names in UNUSED.chunks(5) {
        add(names.iter().map(|(name, _)| format!("`{name}`")).collect::<Vec<_>>().join(" "));
    }
    page
}
