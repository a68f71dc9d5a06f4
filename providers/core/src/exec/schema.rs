use ragent_api::{Attribute, Schema};

pub static SCHEMA: Schema = Schema {
    kind: "Exec",
    doc: "Runs a command if its checks allow, and again on a refresh. `posix` starts a shell only where needed; `shell` always.",
    providers: &["posix", "shell"],
    refreshes: true,
    attributes: &[
        Attribute::namevar("command", "A command line, or a list of words."),
        Attribute::property("returns", "Exit codes of success. Default 0."),
        Attribute::parameter("creates", "Skip if any of these paths exists."),
        Attribute::parameter("cwd", "The directory for it and its checks."),
        Attribute::parameter("environment", "Each as `NAME=value`."),
        Attribute::parameter("group", "Run as this group."),
        Attribute::parameter("logoutput", "`true`, `false` or `on_failure` (default). Keeps the first 4 MiB."),
        Attribute::parameter("onlyif", "Commands that must all succeed. Run under noop too."),
        Attribute::parameter("path", "The `PATH`, as a list or text. Without it, use full paths."),
        Attribute::parameter("refresh", "Run this on a refresh instead."),
        Attribute::parameter("refreshonly", "Run only on a refresh. Default false."),
        Attribute::parameter("timeout", "Seconds until it is killed with its children; 0 for never. Default 300."),
        Attribute::parameter("tries", "Default 1."),
        Attribute::parameter("try_sleep", "Seconds between tries. Default 0."),
        Attribute::parameter("umask", "In octal."),
        Attribute::parameter("unless", "Commands that must all fail. Run under noop too."),
        Attribute::parameter("user", "Run as this user, with their groups."),
    ],
    defers_namevar: true,
    // Its `path` is where to search.
    affected_paths: |_| Vec::new(),
    has_side_effects: true,
    ..Schema::DEFAULT
};
