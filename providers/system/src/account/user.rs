//! The `user` type.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use jiff::Span;
use jiff::civil::date;
use ragent_api::{
    Capabilities, CatalogIndex, Change, Context, Disturbance, Generate, Inventory, Params, Plan, Provider, Reader,
    Relation, Relations, Resource, Result, Schema, SharedState, Suitability, Value, Writer,
};

use super::entries::{Shadow, User};
use super::files::AccountFiles;
use super::nss::{all_groups, all_users};
use super::source::Source;
use super::user_spec::{AGES, SCHEMA, Spec};
use super::{set_each, user_changes};
use crate::tools::require_tools;

#[derive(Default)]
pub struct Users {
    /// Shared by the users whose keys are purged.
    generating: RefCell<Option<Rc<AccountFiles>>>,
}

impl Users {
    fn before_the_run(&self, host: &Reader) -> Result<Rc<AccountFiles>> {
        let known = self.generating.take().filter(|local| local.is_unchanged(host));
        let local = known.map_or_else(|| AccountFiles::new(host).map(Rc::new), Ok)?;
        self.generating.replace(Some(Rc::clone(&local)));
        Ok(local)
    }
}

pub enum Step {
    Create(Rc<Spec>),
    Delete(Rc<Spec>),
    Set(Rc<Spec>, Vec<&'static str>),
}

fn expiry_of(shadow: &Shadow) -> Option<String> {
    let days = Span::new().try_days(shadow.expiry).ok().filter(|_| shadow.expiry >= 0);
    days.and_then(|days| date(1970, 1, 1).checked_add(days).ok()).map(|day| day.to_string())
}

fn text_change(property: &'static str, current: &String, acceptable: &[String]) -> Option<Change> {
    acceptable.first().filter(|_| !acceptable.contains(current)).map(|wanted| Change::new(property, current, wanted))
}

fn gid_change(spec: &Spec, user: &User, local: &AccountFiles, host: &Reader) -> Result<Option<Change>> {
    for wanted in &spec.gid {
        let gid = match wanted.parse() {
            Ok(number) => Some(number),
            Err(_) => Source::Nss.group(wanted, local, host)?.map(|group| group.gid),
        };
        if gid == Some(user.gid) {
            return Ok(None);
        }
    }
    Ok(spec.gid_value().map(|wanted| Change::new("gid", user.gid, wanted)))
}

fn groups_change(spec: &Spec, user: &User, local: &AccountFiles, host: &Reader) -> Result<Option<Change>> {
    let Some(wanted) = &spec.groups else { return Ok(None) };
    let in_file: BTreeSet<_> = Source::Files.memberships(user, local, host)?.into_iter().collect();
    if !spec.inclusive && wanted.iter().all(|group| in_file.contains(group)) {
        return Ok(None);
    }
    let current = spec.source.memberships(user, local, host)?;
    let result: BTreeSet<_> = wanted.iter().chain(current.iter().filter(|_| !spec.inclusive)).collect();
    if result == current.iter().collect() {
        return Ok(None);
    }
    let result: Vec<_> = result.into_iter().cloned().collect();
    let from = current.join(",");
    let to = Value::from(result.join(","));
    let message = format!("groups changed {from} to {}", Value::from(result));
    Ok(Some(Change::new("groups", current, to.clone()).shown(from, to.to_string()).message(message)))
}

/// In the order of Puppet's events.
fn changes(spec: &Spec, user: &User, local: &AccountFiles, host: &Reader) -> Result<Vec<Change>> {
    let needs_shadow = spec.password.is_some() || spec.expiry.is_some() || spec.ages.iter().any(Option::is_some);
    let shadow = if needs_shadow { spec.source.shadow(&spec.name, local, host)? } else { None };
    let unless_equal = |property, current: Value, wanted: Option<Value>| {
        wanted.filter(|wanted| *wanted != current).map(|wanted| Change::new(property, current, wanted))
    };
    let hash_differs = spec.password.as_ref().is_some_and(|hash| shadow.as_ref().is_none_or(|is| is.password != *hash));
    let mut changes = vec![
        text_change("home", &user.home, &spec.home),
        unless_equal("uid", user.uid.into(), spec.uid.map(Value::from)),
        gid_change(spec, user, local, host)?,
        text_change("comment", &user.comment, &spec.comment),
        text_change("shell", &user.shell, &spec.shell),
        hash_differs.then(|| Change::new("password", "[redacted]", "[redacted]").sensitive(true)),
    ];
    for (position, (property, _)) in AGES.into_iter().enumerate() {
        let current = shadow.as_ref().map(|shadow| shadow.ages[position]);
        changes.push(unless_equal(property, current.into(), spec.ages[position].map(Value::from)));
    }
    changes.push(groups_change(spec, user, local, host)?);
    changes.push(unless_equal("expiry", shadow.as_ref().and_then(expiry_of).into(), spec.expiry_value()));
    Ok(changes.into_iter().flatten().collect())
}

fn describe(user: User, groups: Vec<String>, source: Source, local: &AccountFiles, host: &Reader) -> Result<Params> {
    let mut params = Params::default().with("ensure", "present").with("uid", user.uid).with("gid", user.gid);
    for (property, text) in [("comment", &user.comment), ("home", &user.home), ("shell", &user.shell)] {
        if !text.is_empty() {
            params.set(property, text);
        }
    }
    if !groups.is_empty() {
        params.set("groups", groups);
    }
    if let Some(shadow) = if host.is_root() { source.shadow(&user.name, local, host)? } else { None } {
        params.set("password", &shadow.password);
        params.mark_sensitive("password");
        for ((property, _), days) in AGES.into_iter().zip(shadow.ages) {
            params.set(property, days);
        }
        params.set("expiry", expiry_of(&shadow).map(Value::from).unwrap_or_default());
    }
    Ok(params.with("provider", "useradd"))
}

impl Provider for Users {
    type Spec = Rc<Spec>;
    type State = AccountFiles;
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.relations().generate().suitability().shared_state().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Spec>> {
        Spec::parse(resource).map(Rc::new)
    }

    fn prefetch(&self, _: &[&Rc<Spec>], host: &Reader) -> Result<AccountFiles> {
        AccountFiles::new(host)
    }

    fn plan(&self, spec: &Rc<Spec>, local: &AccountFiles, host: &Reader) -> Result<Plan<Step>> {
        Ok(match (&spec.source.user(&spec.name, local, host)?, spec.present) {
            (_, None) | (None, Some(false)) => Plan::InSync,
            (None, Some(true)) => Plan::Change(vec![Change::created()], Step::Create(Rc::clone(spec))),
            (Some(_), Some(false)) => Plan::Change(vec![Change::removed()], Step::Delete(Rc::clone(spec))),
            (Some(user), Some(true)) => {
                let changes = changes(spec, user, local, host)?;
                let properties = changes.iter().map(|change| change.property).collect();
                Plan::of(changes, Step::Set(Rc::clone(spec), properties))
            }
        })
    }

    fn apply(&self, step: &Step, host: &mut Writer) -> Result<()> {
        match step {
            Step::Create(spec) => {
                user_changes::create(spec, host).with_context(|| format!("Could not create user {}", spec.name))
            }
            Step::Delete(spec) => {
                user_changes::delete(spec, host).with_context(|| format!("Could not delete user {}", spec.name))
            }
            Step::Set(spec, properties) => {
                set_each(&format!("user[{}]", spec.name), properties, host, |property, host| {
                    user_changes::set(spec, property, host)
                })
            }
        }
    }
}

impl Relations for Users {
    fn relations(&self, spec: &Rc<Spec>, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let find = |group: &String| match group.parse::<u32>() {
            Ok(gid) => catalog.with_parameter("Group", "gid", &gid.to_string()).first().copied(),
            Err(_) => catalog.find("Group", group),
        };
        spec.gid.iter().chain(spec.groups.iter().flatten()).filter_map(find).map(Relation::require).collect()
    }
}

impl Generate for Users {
    fn generate(&self, _: &Resource, spec: &Rc<Spec>, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        if spec.key_files.is_empty() {
            return Ok(Vec::new());
        }
        // A user who is yet to be created has no keys, nor rights with which to read them.
        let Some(user) = spec.source.user(&spec.name, &*self.before_the_run(host)?, host)? else {
            return Ok(Vec::new());
        };
        let home = spec.home.first().unwrap_or(&user.home);
        let expand = |file: &String| match file.strip_prefix("~/").or_else(|| file.strip_prefix("%h/")) {
            Some(rest) => format!("{home}/{rest}"),
            None => file.clone(),
        };
        let files: Vec<std::path::PathBuf> = spec.key_files.iter().map(expand).map(Into::into).collect();
        ragent_records::unmanaged_ssh_keys(&spec.name, &files, catalog, host)
    }
}

impl Suitability for Users {
    fn usable(&self, _: &Rc<Spec>, host: &Reader) -> Result<Option<&'static str>> {
        require_tools(host, "useradd", &["useradd"]).map(|()| Some("useradd"))
    }
}

impl SharedState for Users {
    fn scope(&self, _: &Rc<Spec>, _: &Reader) -> Option<String> {
        Some("host".to_owned())
    }

    fn is_current(&self, local: &AccountFiles, _: Disturbance, host: &Reader) -> bool {
        local.is_unchanged(host)
    }
}

impl Inventory for Users {
    fn instances(&self, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let mut memberships = HashMap::<String, Vec<String>>::new();
        for group in all_groups() {
            for member in group.members.iter() {
                memberships.entry(member.clone()).or_default().push(group.name.clone());
            }
        }
        let local = AccountFiles::new(host)?;
        let instance = |user: User| {
            let name = user.name.clone();
            let groups = memberships.remove(&user.name).unwrap_or_default();
            Ok(Resource::new(SCHEMA.kind, name, describe(user, groups, Source::Nss, &local, host)?))
        };
        all_users().into_iter().map(instance).collect()
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let source = Source::of(resource.params.flag("forcelocal")?);
        let local = AccountFiles::new(host)?;
        let Some(user) = source.user(&resource.name("name"), &local, host)? else {
            return Ok(Params::default().with("ensure", "absent").with("provider", "useradd"));
        };
        let groups = source.memberships(&user, &local, host)?;
        describe(user, groups, source, &local, host)
    }

    /// Never the password, since these values are stored.
    fn desired(&self, _: &Resource, spec: &Rc<Spec>, _: &Reader) -> Vec<(&'static str, Value)> {
        let first = |values: &[String]| values.first().map(Value::from);
        let values = [
            ("ensure", spec.present.map(|present| if present { "present" } else { "absent" }.into())),
            ("home", first(&spec.home)),
            ("uid", spec.uid.map(Value::from)),
            ("gid", spec.gid_value()),
            ("comment", first(&spec.comment)),
            ("shell", first(&spec.shell)),
            ("groups", spec.groups.clone().map(Value::from)),
            ("expiry", spec.expiry_value()),
        ];
        let ages = AGES.into_iter().zip(spec.ages).map(|((property, _), days)| (property, days.map(Value::from)));
        values.into_iter().chain(ages).filter_map(|(property, value)| Some((property, value?))).collect()
    }
}
