//! Writes the settings reference from the tables.

use ragent_release::{DEFAULTS, DIRECTORIES};

use crate::file::split_attributes;
use crate::known::{REFUSED, UNUSED};
use crate::table::{DEFINITIONS, Definition, FROM_HOST_NAME, FROM_LAYOUT, FROM_RELEASE};

const INTRODUCTION: &str = "\
# Settings

`ragent config reference` prints this page. Settings marked † are ragent's own.

A flag beats the command's section of `puppet.conf`, which beats `[main]`. `apply`, `resource` and `describe` read
`[user]`, `config` reads its `--section`, and the rest read `[agent]`.

- Flags are `--server NAME`, `--server=NAME`, `--noop` or `--no-noop`. Dashes and underscores are alike.
- Lines are `name = value` or `# comment`. The first of two equal names counts. `$name` stands for another setting.
- Durations are whole numbers with an optional `s`, `m`, `h`, `d` or `y`. Sizes are bytes, or KiB, MiB or GiB with `k`, `m`
  or `g`. Lists are joined by commas.
- In the file, `{owner = root, group = service, mode = 644}` may follow a path. The defaults are in brackets below, where
  `service` is both owner and group.

A bad line or value stops the command. Unknown names are ignored, and `--verbose` lists them.
";

const RELEASES: &str = "
## Releases

ragent follows the installed agent, or else Puppet 8.10. It reads the version without starting Ruby, and `ragent check`
names it. [More follows from it](compatibility.md#releases) than these defaults.

| Setting | Puppet 7 | Later |
|---|---|---|
";

const LAYOUTS: &str = "
## Layouts

`auto` follows the installed agent, then existing keys and `puppet.conf`, and is otherwise `aio`. Paths in brackets are
for users other than root.

| Setting | `aio`: vendors' packages, gems | `debian`: Debian, Ubuntu | `fedora`: Fedora, EPEL |
|---|---|---|---|
";

const REFUSED_HEADING: &str = "
## Refused

Any other value stops the command.

| Setting | Only value | Why |
|---|---|---|
";

const UNUSED_HEADING: &str = "
## Accepted and unused

These steer a server, another command, or Puppet's own logs.

";

/// The text of `docs/settings.md`.
pub fn reference() -> String {
    let mut page = INTRODUCTION.to_owned();
    for group in DEFINITIONS.chunk_by(|one, next| one.group == next.group) {
        page += &format!("\n## {}\n\n| Setting | Default | Meaning |\n|---|---|---|\n", group[0].group);
        for setting in group {
            page += &format!("| `{}` | {} | {} |\n", setting.name, setting.describe_default(), setting.describe());
        }
    }
    page += RELEASES;
    for (name, first, changes) in DEFAULTS {
        let first = if first.is_empty() { "empty".to_owned() } else { format!("`{first}`") };
        let changes: Vec<_> = changes.iter().map(|(since, value)| format!("`{value}` from {since}")).collect();
        page += &format!("| `{name}` | {first} | {} |\n", changes.join("; "));
    }
    page += LAYOUTS;
    for (name, defaults) in DIRECTORIES {
        page += &format!("| `{name}` | {} |\n", defaults.map(describe_directory).join(" | "));
    }
    page += REFUSED_HEADING;
    for (name, value, reason) in REFUSED {
        page += &format!("| `{name}` | `{value}` | {reason} |\n");
    }
    page += UNUSED_HEADING;
    for line in UNUSED.chunks(5) {
        let names: Vec<_> = line.iter().map(|(name, _)| format!("`{name}`")).collect();
        page += &format!("{}\n", names.join(" "));
    }
    page
}

fn describe_directory([of_root, of_others]: [&str; 2]) -> String {
    if of_root == of_others { format!("`{of_root}`") } else { format!("`{of_root}` (`{of_others}`)") }
}

impl Definition {
    /// With the choices, if there are any.
    fn describe(&self) -> String {
        let choices = if self.kind.contains(", ") { format!(" Choices: {}.", self.kind) } else { String::new() };
        let mark = if self.is_ragent_only { "†" } else { "" };
        format!("{}{choices}{mark}", self.doc)
    }

    pub fn describe_default(&self) -> String {
        let (value, attributes) = split_attributes(self.default).unwrap_or_default();
        let value = match value.as_str() {
            "" if self.kind == "list" => "empty list".to_owned(),
            "" => value,
            FROM_HOST_NAME => "the host's full name".to_owned(),
            FROM_RELEASE => "by release".to_owned(),
            FROM_LAYOUT => "by layout".to_owned(),
            _ => format!("`{value}`"),
        };
        match (attributes.mode, attributes.owner) {
            (Some(mode), Some(owner)) => format!("{value} ({mode:o}, {owner})"),
            (Some(mode), None) => format!("{value} ({mode:o})"),
            (None, Some(owner)) => format!("{value} ({owner})"),
            (None, None) => value,
        }
    }
}
