//! What a user resource asks for.

use jiff::civil::Date;
use ragent_api::{Attribute, Params, Resource, Result, Role, Schema, Value, anyhow, ensure};

use super::params::{check_name, id};
use super::source::Source;

pub static SCHEMA: Schema = Schema {
    kind: "User",
    doc: "A user, read through NSS and changed with the shadow tools.",
    providers: &["useradd"],
    attributes: &[
        Attribute::namevar("name", "The login name."),
        Attribute::property("ensure", "`present` (the default if any property is given) or `absent`."),
        Attribute::property("home", "A change moves no files."),
        Attribute::property("uid", "The user's number."),
        Attribute::property("gid", "By name or number. Of a list, the first that exists."),
        Attribute::property("comment", "Usually the full name."),
        Attribute::property("shell", "It must exist."),
        Attribute::property("password", "The hash. No command line, log or report shows it."),
        Attribute::property("password_min_age", "Days between changes; -1 for no limit."),
        Attribute::property("password_max_age", "Days until it must change; -1 for no limit."),
        Attribute::property("password_warn_days", "Days of warning; -1 for none."),
        Attribute::property("groups", "Further groups, by name."),
        Attribute::property("expiry", "YYYY-MM-DD, or `absent`."),
        Attribute::parameter("membership", "`minimum` (the default), or `inclusive` to leave other groups."),
        Attribute::parameter("managehome", "Create and delete the home directory with the user."),
        Attribute::parameter("system", "Take a new uid from the system range."),
        Attribute::parameter("allowdupe", "Allow a uid that is in use."),
        Attribute::parameter("forcelocal", "Only the files in /etc count, not LDAP or the like."),
        Attribute::parameter(
            "purge_ssh_keys",
            "`true` for ~/.ssh/authorized_keys, or paths, which may start with `~/` or `%h/`.",
        ),
    ],
    affected_paths,
    has_side_effects: true,
    ..Schema::DEFAULT
};

/// Each ageing property with its option for chage, in the order of [`super::entries::Shadow::ages`].
pub const AGES: [(&str, &str); 3] =
    [("password_min_age", "-m"), ("password_max_age", "-M"), ("password_warn_days", "-W")];

/// In the lists of `home`, `gid`, `comment` and `shell`, any value will do. An empty list is not managed.
pub struct Spec {
    pub name: String,
    pub present: Option<bool>,
    pub home: Vec<String>,
    pub uid: Option<u32>,
    pub gid: Vec<String>,
    pub comment: Vec<String>,
    pub shell: Vec<String>,
    pub password: Option<String>,
    pub ages: [Option<i64>; 3],
    pub groups: Option<Vec<String>>,
    /// `Some(None)` asks for no expiry.
    pub expiry: Option<Option<Date>>,
    pub inclusive: bool,
    pub manage_home: bool,
    pub system: bool,
    pub allow_duplicate: bool,
    pub source: Source,
    pub key_files: Vec<String>,
    /// A property that goes on a command line is marked sensitive.
    pub sensitive: bool,
}

impl Spec {
    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        let name = resource.name("name");
        check_name("user name", &name)?;
        let managed = SCHEMA.named(Role::Property).any(|property| params.has(property));
        let [minimum, maximum, warning] = AGES.map(|(name, _)| params.integer(name));
        Ok(Self {
            name,
            present: params.choice("ensure", &[("present", true), ("absent", false)])?.or(managed.then_some(true)),
            home: field(params, "home")?,
            uid: id(params, "uid")?,
            gid: field(params, "gid")?,
            comment: field(params, "comment")?,
            shell: field(params, "shell")?,
            password: password(params)?,
            ages: [minimum?, maximum?, warning?],
            groups: groups(params)?,
            expiry: expiry(params)?,
            inclusive: params.choice("membership", &[("inclusive", true), ("minimum", false)])? == Some(true),
            manage_home: params.flag("managehome")? == Some(true),
            system: params.flag("system")? == Some(true),
            allow_duplicate: params.flag("allowdupe")? == Some(true),
            source: Source::of(params.flag("forcelocal")?),
            key_files: key_files(params)?,
            sensitive: params.sensitive_names().iter().any(|name| *name != "password"),
        })
    }

    /// The first `gid` as reports show it: a number if it is one.
    pub fn gid_value(&self) -> Option<Value> {
        self.gid.first().map(|gid| gid.parse::<u32>().map_or_else(|_| gid.into(), Value::from))
    }

    pub fn expiry_value(&self) -> Option<Value> {
        self.expiry.map(|date| date.map(|date| date.to_string()).into())
    }
}

fn field(params: &Params, name: &str) -> Result<Vec<String>> {
    let values = params.texts(name)?.unwrap_or_default();
    if values.iter().any(|value| value.contains([':', '\n', '\r', '\0'])) {
        return Err(params.invalid(name, "one line without a colon"));
    }
    Ok(values)
}

/// These errors must not quote the value, whether or not the catalog marks it.
fn password(params: &Params) -> Result<Option<String>> {
    let Some(hash) = params.text("password").map_err(|_| anyhow!("Parameter password must be a single value"))? else {
        return Ok(None);
    };
    ensure!(!hash.contains(':'), "Passwords cannot include ':'");
    ensure!(!hash.contains(char::is_control), "Passwords cannot include line breaks or other control characters");
    Ok(Some(hash))
}

fn groups(params: &Params) -> Result<Option<Vec<String>>> {
    let groups = params.texts("groups")?;
    for group in groups.iter().flatten() {
        ensure!(
            !group.is_empty(),
            r#"Group names must not be empty. If you want to specify "no groups" pass an empty array"#
        );
        ensure!(!group.bytes().all(|byte| byte.is_ascii_digit()), "Group names must be provided, not GID numbers.");
        ensure!(!group.contains(','), "Group names must be provided as an array, not a comma-separated list.");
        check_name("group name", group)?;
    }
    Ok(groups)
}

fn expiry(params: &Params) -> Result<Option<Option<Date>>> {
    let Some(text) = params.text("expiry")? else { return Ok(None) };
    if text == "absent" {
        return Ok(Some(None));
    }
    match text.parse::<Date>() {
        Ok(date) if date.to_string() == text && date.year() >= 1970 => Ok(Some(Some(date))),
        _ => Err(params.invalid("expiry", "a date from 1970 on as YYYY-MM-DD, or absent")),
    }
}

fn key_files(params: &Params) -> Result<Vec<String>> {
    let files = params.texts("purge_ssh_keys")?.unwrap_or_default();
    match files.as_slice() {
        [word] if word == "false" => return Ok(Vec::new()),
        [word] if word == "true" => return Ok(vec!["~/.ssh/authorized_keys".into()]),
        _ => {}
    }
    for file in &files {
        let rooted = ["/", "~/", "%h/"].iter().any(|start| file.starts_with(start));
        ensure!(rooted, "Paths to keyfiles must be absolute, not {file}");
    }
    Ok(files)
}

fn affected_paths(user: &Resource) -> Vec<String> {
    let mut paths = vec!["/etc/passwd".into(), "/etc/shadow".into()];
    if user.params.has("groups") {
        paths.extend(["/etc/group".into(), "/etc/gshadow".into()]);
    }
    paths
}
