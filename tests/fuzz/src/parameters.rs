//! The small languages in parameters and settings.

use std::hint::black_box;

use ragent_api::{Command, Params, Resource};
use ragent_base::pattern::{GlobRules, glob_matches, ruby_regex};
use ragent_core::parsers::{Mode, Source, parse_time};

use crate::{BUILT_IN, Input};

/// The type, the parameter, and another one that it needs.
const PARAMETERS: [(&str, &str, (&str, &str)); 18] = [
    ("File", "content", ("ensure", "file")),
    ("File", "path", ("ensure", "file")),
    ("Tidy", "age", ("recurse", "1")),
    ("Tidy", "size", ("recurse", "1")),
    ("Exec", "command", ("cwd", "/")),
    ("Exec", "environment", ("cwd", "/")),
    ("Exec", "umask", ("cwd", "/")),
    ("Schedule", "range", ("period", "daily")),
    ("Schedule", "weekday", ("period", "daily")),
    ("Cron", "minute", ("command", "a")),
    ("Cron", "month", ("command", "a")),
    ("Cron", "environment", ("command", "a")),
    ("Host", "ip", ("ensure", "present")),
    ("User", "expiry", ("ensure", "present")),
    ("Ssh_authorized_key", "options", ("user", "root")),
    ("Yumrepo", "baseurl", ("ensure", "present")),
    ("Yumrepo", "metadata_expire", ("ensure", "present")),
    ("Yumrepo", "throttle", ("ensure", "present")),
];

/// Whether each of [`PARAMETERS`] takes this text.
fn accepted(text: &str) -> [bool; PARAMETERS.len()] {
    PARAMETERS.map(|(kind, name, (other, value))| {
        let title = if matches!(kind, "File" | "Tidy" | "Exec") { "/a" } else { "a" };
        let resource = Resource::new(kind, title, Params::default().with(name, text).with(other, value));
        BUILT_IN.with(|registry| registry.get(kind).unwrap().parse(&resource).is_ok())
    })
}

pub fn read(input: &Input) {
    let text = input.text();
    let text = text.strip_suffix('\n').unwrap_or(&text);
    black_box((accepted(text), parse_time(text).ok(), Command::line(text)));
    black_box(Source::parse(text).map(|source| source.to_string()).ok());
    ragent_engine::parsers::urls_in(text);
    ragent_net::parsers::puppet_url(text);
    ragent_net::parsers::proxy_exemptions(text);
    let Some(mode) = Mode::parse(text) else { return };
    for (current, is_directory) in [(0, false), (0o644, false), (0o6750, true)] {
        assert!(mode.applied_to(current, is_directory) <= 0o7777);
    }
}

/// The first line is the pattern, and the rest a path.
pub fn glob(input: &Input) {
    let (pattern, path) = input.split();
    let path = String::from_utf8_lossy(path);
    for by_component in [true, false] {
        let matches = |pattern, match_hidden| glob_matches(pattern, &path, GlobRules { by_component, match_hidden });
        black_box((matches(pattern, true), matches(pattern, false)));
    }
}

pub fn regex(input: &Input) {
    drop(black_box(ruby_regex(&input.text())));
}

#[test]
fn each_parameter_takes_one_of_the_seeds() {
    let seeds = crate::seeds("parameters");
    let texts: Vec<_> = seeds.iter().map(|seed| str::from_utf8(seed).unwrap().strip_suffix('\n').unwrap()).collect();
    for (position, parameter) in PARAMETERS.iter().enumerate() {
        assert!(texts.iter().any(|text| accepted(text)[position]), "{parameter:?}");
    }
}
