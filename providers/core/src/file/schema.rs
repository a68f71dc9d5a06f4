use ragent_api::{Attribute, Schema};

/// What decides the paths of a recursive file, which every purge and tidy must know beforehand.
const SHAPE_OF_A_TREE: [&str; 9] =
    ["ensure", "ignore", "links", "max_files", "recurse", "recurselimit", "source", "sourceselect", "target"];

pub static SCHEMA: Schema = Schema {
    kind: "File",
    doc: "A file, directory or symlink, or a whole tree. Content is replaced whole or not at all, and has its final owner and mode before it appears.",
    providers: &["posix"],
    attributes: &[
        Attribute::namevar("path", "The full path."),
        Attribute::property("ensure", "`present`, `file`, `directory`, `link`, `absent`, or the target of a link."),
        Attribute::property("content", "The content, as text or Binary."),
        Attribute::property("checksum_value", "The checksum that the content from `source` must have."),
        Attribute::property("target", "Where a link points. With `recurse`, a directory to mirror with links."),
        Attribute::property("owner", "A user's name or number."),
        Attribute::property("group", "A group's name or number."),
        Attribute::property(
            "mode",
            "Octal or symbolic, as a string. In an octal mode, a directory gets `x` wherever it has `r`.",
        ),
        Attribute::property("seluser", "The SELinux user. Default: the policy's."),
        Attribute::property("selrole", "The SELinux role. Default: the policy's."),
        Attribute::property("seltype", "The SELinux type. Default: the policy's."),
        Attribute::property("selrange", "The SELinux range. Default: the policy's."),
        Attribute::property("type", "Read-only, for `audit`."),
        Attribute::property("ctime", "Read-only, for `audit`."),
        Attribute::property("mtime", "Read-only, for `audit`."),
        Attribute::parameter(
            "backup",
            "Before replacing or removing: a filebucket's name, a suffix that starts with `.`, `true` (`.puppet-bak`) or `false` (default).",
        ),
        Attribute::parameter(
            "checksum",
            "How content is compared: `sha256`, `md5` and their kin, `mtime`, `ctime`, `none`, or `etag` for a web source whose ETag is a digest. Default: `digest_algorithm`.",
        ),
        Attribute::parameter("force", "Allow removing or replacing a directory. Default false."),
        Attribute::parameter("ignore", "Globs of names that recursion and purging pass over."),
        Attribute::parameter("links", "`manage` (default) treats a symlink as itself; `follow` as what it points to."),
        Attribute::parameter("max_files", "Fail if the tree holds more entries than this."),
        Attribute::parameter(
            "purge",
            "With `recurse => true`, remove what is neither managed nor in `source`. Default false.",
        ),
        Attribute::parameter(
            "recurse",
            "`true` manages all below the directory; `remote` only what `source` has. Default false.",
        ),
        Attribute::parameter("recurselimit", "How many levels to go down."),
        Attribute::parameter("replace", "Whether to change the content or kind of what exists. Default true."),
        Attribute::parameter("selinux_ignore_defaults", "Don't apply the policy's default context. Default false."),
        Attribute::parameter("show_diff", "Whether the `show_diff` setting applies to this file. Default true."),
        Attribute::parameter(
            "source",
            "A `puppet:`, `file:`, `http:` or `https:` URL, or a local path. Of a list, the first that exists.",
        ),
        Attribute::parameter(
            "source_permissions",
            "Copy owner, group and mode from the source: `ignore` (default), `use` or `use_when_creating`.",
        ),
        Attribute::parameter("sourceselect", "For a tree: `first` (default) source, or `all` merged."),
        Attribute::parameter("staging_location", "A directory on the same file system in which new content waits."),
        Attribute::parameter("validate_cmd", "A command that must accept the new content, whose path replaces `%`."),
        Attribute::parameter("validate_replacement", "What to replace instead of `%`."),
    ],
    is_exclusive: true,
    is_read_early: |params, name| params.has("recurse") && SHAPE_OF_A_TREE.contains(&name),
    // A link's `target` is not managed.
    affected_paths: |file| vec![file.name("path")],
    ..Schema::DEFAULT
};
