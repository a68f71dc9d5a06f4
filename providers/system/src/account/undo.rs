//! The resources that take back a change to a user or a group.

use ragent_api::{Inventory, Params, Phase, Resource, Result, Value, Writer};

use super::commands::Step;
use super::user_spec::Spec;

/// Only the local files can be changed, so only they count.
fn local(kind: &'static str, name: &str, params: Params) -> Resource {
    Resource::new(kind, name, params.with("forcelocal", true))
}

fn absent(kind: &'static str, name: &str) -> Resource {
    local(kind, name, Params::default().with("ensure", "absent"))
}

/// `current` has no value for a property that is empty.
fn values_of(current: &Params, properties: &[&'static str]) -> Params {
    let mut params = Params::default();
    for property in properties {
        let empty = match *property {
            "groups" | "members" => Value::List(Vec::new()),
            "expiry" => Value::absent(),
            "comment" | "home" => "".into(),
            _ => Value::Undef,
        };
        params.set(property, current.get(property).cloned().unwrap_or(empty));
    }
    params
}

pub fn record_user(
    step: &Step<Spec>,
    users: &impl Inventory,
    groups: &impl Inventory,
    host: &mut Writer,
) -> Result<()> {
    let spec = step.spec();
    let name = &spec.name;
    if !host.keeps_journal() {
        return Ok(());
    }
    if let Step::Create(_) = step {
        record_own_group(name, groups, host)?;
        host.take_back_by(&absent("User", name), Phase::InReverse)?;
        if spec.manage_home {
            host.cannot_take_back("the home directory that it made stays");
        }
        return Ok(());
    }
    let current = users.inspect(&local("User", name, Params::default()), host)?;
    if !current.has("uid") {
        return Ok(());
    }
    let mut properties = match step {
        Step::Set(_, properties) => properties.clone(),
        _ => current.iter().map(|(property, _)| property).collect(),
    };
    // It goes apart, since it is a secret that is only kept for a while. A locked account has none.
    let has_hash = current.text("password")?.is_some_and(|hash| hash.contains(char::is_alphanumeric));
    if has_hash && properties.contains(&"password") {
        properties.retain(|property| *property != "password");
        let mut password = values_of(&current, &["password"]);
        password.mark_sensitive("password");
        host.take_back_by(&local("User", name, password), Phase::InReverse)?;
    }
    let mut params = values_of(&current, &properties).with("membership", "inclusive");
    if spec.sensitive {
        for property in &properties {
            params.mark_sensitive(property);
        }
    }
    if !properties.is_empty() {
        host.take_back_by(&local("User", name, params), Phase::InReverse)?;
    }
    if let Step::Delete(_) = step {
        record_own_group(name, groups, host)?;
        if spec.manage_home {
            host.cannot_take_back("the user's home directory and mail are gone");
        }
    }
    Ok(())
}

/// Call this after the step, so that an undo spares an account that has been changed since.
pub fn record_result<AnySpec>(name: &str, step: &Step<AnySpec>, accounts: &impl Inventory, host: &mut Writer) {
    let kind = accounts.schema().kind;
    let properties = match step {
        _ if !host.keeps_journal() => return,
        Step::Create(_) => return,
        Step::Delete(_) => return host.left_as(&absent(kind, name)),
        Step::Set(_, properties) => properties,
    };
    let account = local(kind, name, Params::default());
    let is_user = kind == "User";
    let Ok(current) = accounts.inspect(&account, host) else { return };
    let mut params = values_of(&current, properties).with("ensure", "present");
    params.set("password", Value::Undef);
    let params = if is_user { params.with("membership", "inclusive") } else { params.with("auth_membership", true) };
    host.left_as(&local(kind, name, params));
}

/// userdel takes along the group that has the user's name.
fn record_own_group(name: &str, groups: &impl Inventory, host: &mut Writer) -> Result<()> {
    let current = groups.inspect(&local("Group", name, Params::default()), host)?;
    if !current.has("gid") {
        return Ok(());
    }
    host.take_back_by(&local("Group", name, values_of(&current, &["gid"])), Phase::InReverse)
}

pub fn record_group<GroupSpec>(
    name: &str,
    step: &Step<GroupSpec>,
    groups: &impl Inventory,
    host: &mut Writer,
) -> Result<()> {
    if !host.keeps_journal() {
        return Ok(());
    }
    let properties = match step {
        Step::Create(_) => return host.take_back_by(&absent("Group", name), Phase::InReverse),
        Step::Delete(_) => &["gid", "members"][..],
        Step::Set(_, properties) => properties,
    };
    let current = groups.inspect(&local("Group", name, Params::default()), host)?;
    if !current.has("gid") {
        return Ok(());
    }
    let params = values_of(&current, properties).with("auth_membership", true);
    host.take_back_by(&local("Group", name, params), Phase::InReverse)
}
