use ragent_api::{Attribute, Schema};

/// What decides the paths of a recursive file, which every purge and tidy must know beforehand.
const SHAPE_OF_A_TREE: [&str; 9] =
    ["ensure", "ignore", "links", "max_files", "recurse", "recurselimit", "source", "sourceselect", "target"];

pub static SCHEMA: Schema = Schema {
    kind: "File",
    doc: "A file, directory, symlink or tree. Content appears whole, with its final owner and mode.",
    providers: &["posix"],
    attributes: &[
        Attribute::namevar("path", "The full path."),
        Attribute::property("ensure", "`present`, `file`, `directory`, `link`, `absent`, or a link's target."),
        Attribute::property("content", "Text or Binary."),
        Attribute::property("checksum_value", "The checksum that `source` must have."),
        Attribute::property("target", "A link's target. With `recurse`, a directory to mirror with links."),
        Attribute::property("owner", "A name or UID."),
        Attribute::property("group", "A name or GID."),
        Attribute::property("mode", "A string, symbolic or octal. Octal gives a directory `x` with each `r`."),
        Attribute::property("seluser", "Default: the SELinux policy's."),
        Attribute::property("selrole", "Default: the policy's."),
        Attribute::property("seltype", "Default: the policy's."),
        Attribute::property("selrange", "Default: the policy's."),
        Attribute::property("type", "Read-only, for `audit`."),
        Attribute::property("ctime", "Read-only, for `audit`."),
        Attribute::property("mtime", "Read-only, for `audit`."),
        Attribute::parameter("backup", "A filebucket, a `.suffix`, `true` (`.puppet-bak`) or `false` (default)."),
        Attribute::parameter(
            "checksum",
            "`sha256`, `md5` and the like, `mtime`, `ctime`, `none`, or `etag` if that is a digest. Default: `digest_algorithm`.",
        ),
        Attribute::parameter("force", "Remove or replace directories too. Default false."),
        Attribute::parameter("ignore", "Globs of names that `recurse` and `purge` skip."),
        Attribute::parameter("links", "`manage` (default) or `follow`."),
        Attribute::parameter("max_files", "Fail on more entries than this."),
        Attribute::parameter(
            "purge",
            "With `recurse => true`, remove what is neither managed nor in `source`. Default false.",
        ),
        Attribute::parameter("recurse", "`true`, or `remote` for only what `source` has. Default false."),
        Attribute::parameter("recurselimit", "The maximum depth."),
        Attribute::parameter("replace", "Change existing content or kind. Default true."),
        Attribute::parameter("selinux_ignore_defaults", "Ignore the policy's context. Default false."),
        Attribute::parameter("show_diff", "Honour the `show_diff` setting. Default true."),
        Attribute::parameter(
            "source",
            "Paths or `puppet:`, `file:`, `http:`, `https:` URLs. The first that exists counts.",
        ),
        Attribute::parameter(
            "source_permissions",
            "The source's owner, group and mode: `ignore` (default), `use`, `use_when_creating`.",
        ),
        Attribute::parameter("sourceselect", "For a tree: `first` (default) or `all`."),
        Attribute::parameter("staging_location", "Where new content waits, on the same file system."),
        Attribute::parameter("validate_cmd", "Must accept the new content, whose path replaces `%`."),
        Attribute::parameter("validate_replacement", "Stands for `%`."),
    ],
    is_exclusive: true,
    is_read_early: |params, name| params.has("recurse") && SHAPE_OF_A_TREE.contains(&name),
    // A link's `target` is not managed.
    affected_paths: |file| vec![file.name("path")],
    ..Schema::DEFAULT
};
