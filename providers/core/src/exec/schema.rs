use ragent_api::{Attribute, Schema};

pub static SCHEMA: Schema = Schema {
    kind: "Exec",
    doc: "Runs a command, unless a check says that it is not needed. A refresh runs it again, subject to the same checks. \
          The `posix` provider starts a shell only for a line that needs one; `shell` always does.",
    providers: &["posix", "shell"],
    refreshes: true,
    attributes: &[
        Attribute::namevar("command", "A command line, or a list of a program and its arguments."),
        Attribute::property("returns", "The exit codes that mean success. Default 0."),
        Attribute::parameter("creates", "Don't run if any of these paths exists."),
        Attribute::parameter("cwd", "The directory in which the command and its checks run."),
        Attribute::parameter("environment", "Variables to set, each as `NAME=value`."),
        Attribute::parameter("group", "The group to run as."),
        Attribute::parameter("logoutput", "`true`, `false` or `on_failure` (default). The first 4 MiB are kept."),
        Attribute::parameter("onlyif", "Run only if all of these commands succeed. They run under noop too."),
        Attribute::parameter("path", "The `PATH`, as a list or with colons. Without it, programs need a full path."),
        Attribute::parameter("refresh", "The command to run on a refresh instead."),
        Attribute::parameter("refreshonly", "Run only on a refresh. Default false."),
        Attribute::parameter(
            "timeout",
            "Seconds after which a command is ended with its children; 0 for never. Default 300.",
        ),
        Attribute::parameter("tries", "How many times to try. Default 1."),
        Attribute::parameter("try_sleep", "Seconds between tries. Default 0."),
        Attribute::parameter("umask", "The umask, in octal."),
        Attribute::parameter("unless", "Run only if all of these commands fail. They run under noop too."),
        Attribute::parameter("user", "The user to run as, with that user's groups."),
    ],
    defers_namevar: true,
    // Its `path` is where to search.
    affected_paths: |_| Vec::new(),
    ..Schema::DEFAULT
};
