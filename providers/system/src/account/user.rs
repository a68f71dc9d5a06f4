//! The `user` type.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use ragent_api::{
    Capabilities, CatalogIndex, Change, Context, Disturbance, Generate, Inventory, Params, Plan, Provider, Reader,
    Relation, Relations, Resource, Result, Schema, SharedState, Suitability, Value, Watched, Watching, Writer,
};

use super::commands::{Step, set_each};
use super::entries::User;
use super::files::AccountFiles;
use super::group::Groups;
use super::nss::{all_groups, all_users};
use super::source::Source;
use super::user_spec::{AGES, SCHEMA, Spec};
use super::{undo, user_apply, user_plan};
use crate::tools::{managed, require_tools};

#[derive(Default)]
pub struct Users {
    /// Shared by the users whose keys are purged.
    files_for_generate: RefCell<Option<Rc<AccountFiles>>>,
}

impl Provider for Users {
    type Spec = Rc<Spec>;
    type State = AccountFiles;
    type Step = Step<Spec>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Spec>> {
        Spec::parse(resource).map(Rc::new)
    }

    fn prefetch(&self, _: &[&Rc<Spec>], host: &Reader) -> Result<AccountFiles> {
        AccountFiles::new(host)
    }

    fn plan(&self, spec: &Rc<Spec>, files: &AccountFiles, host: &Reader) -> Result<Plan<Step<Spec>>> {
        let plan = match (spec.source.user(&spec.name, files, host)?, spec.present) {
            (_, None) | (None, Some(false)) => Plan::InSync,
            (None, Some(true)) => Plan::Change(vec![Change::created()], Step::Create(Rc::clone(spec))),
            (Some(_), Some(false)) => Plan::Change(vec![Change::removed()], Step::Delete(Rc::clone(spec))),
            (Some(user), Some(true)) => Step::plan_update(spec, user_plan::changes(spec, &user, files, host)?),
        };
        Ok(plan)
    }

    fn apply(&self, step: &Step<Spec>, host: &mut Writer) -> Result<()> {
        undo::record_user(step, self, &Groups, host)?;
        let applied = match step {
            Step::Create(spec) => {
                user_apply::create(spec, host).with_context(|| format!("Could not create user {}", spec.name))
            }
            Step::Delete(spec) => {
                user_apply::delete(spec, host).with_context(|| format!("Could not delete user {}", spec.name))
            }
            Step::Set(spec, properties) => {
                set_each(&format!("user[{}]", spec.name), properties, host, |property, host| {
                    user_apply::set(spec, property, host)
                })
            }
        };
        if !step.spec().sensitive {
            undo::record_result(&step.spec().name, step, self, host);
        }
        applied
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.relations().generate().suitability().shared_state().inventory().watching()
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
        let key_files = self.purged_key_files(spec, host)?;
        if key_files.is_empty() {
            return Ok(Vec::new());
        }
        ragent_records::unmanaged_ssh_keys(&spec.name, &key_files, catalog, host)
    }
}

impl Watching for Users {
    fn watches(&self, spec: &Rc<Spec>, host: &Reader) -> Result<Vec<Watched>> {
        let mut watched = Watched::through_links(["/etc/passwd", "/etc/shadow", "/etc/group"], host);
        watched.extend(Watched::through_links(self.purged_key_files(spec, host)?, host));
        Ok(watched)
    }

    fn instance_watches(&self, host: &Reader) -> Result<Vec<Watched>> {
        Ok(Watched::through_links(["/etc/passwd"], host))
    }

    fn purges(&self, spec: &Rc<Spec>) -> bool {
        !spec.key_files.is_empty()
    }
}

impl Suitability for Users {
    fn usable(&self, _: &Rc<Spec>, host: &Reader) -> Result<Option<&'static str>> {
        require_tools(host, "useradd", &["useradd"]).map(|()| Some("useradd"))
    }
}

impl SharedState for Users {
    fn is_current(&self, files: &AccountFiles, _: Disturbance, host: &Reader) -> bool {
        files.is_unchanged(host)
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
        let files = AccountFiles::new(host)?;
        let mut found = Vec::new();
        for user in all_users() {
            let groups = memberships.remove(&user.name).unwrap_or_default();
            found.push(Resource::new(SCHEMA.kind, &user.name, describe(&user, groups, Source::Nss, &files, host)?));
        }
        Ok(found)
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let source = Source::of(resource.params.flag("forcelocal")?);
        let files = AccountFiles::new(host)?;
        let Some(user) = source.user(&resource.name("name"), &files, host)? else {
            return Ok(Params::default().with("ensure", "absent").with("provider", "useradd"));
        };
        let groups = source.memberships(&user, &files, host)?;
        describe(&user, groups, source, &files, host)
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
        managed(values.into_iter().chain(ages))
    }
}

impl Users {
    fn purged_key_files(&self, spec: &Spec, host: &Reader) -> Result<Vec<PathBuf>> {
        if spec.key_files.is_empty() {
            return Ok(Vec::new());
        }
        // A user who is yet to be created has no keys, nor rights with which to read them.
        let Some(user) = spec.source.user(&spec.name, &*self.account_files(host)?, host)? else {
            return Ok(Vec::new());
        };
        let home = spec.home.first().unwrap_or(&user.home);
        Ok(spec.key_files.iter().map(|file| expand_home(file, home)).collect())
    }

    fn account_files(&self, host: &Reader) -> Result<Rc<AccountFiles>> {
        let mut known = self.files_for_generate.borrow_mut();
        match &*known {
            Some(files) if files.is_unchanged(host) => Ok(Rc::clone(files)),
            _ => Ok(Rc::clone(known.insert(Rc::new(AccountFiles::new(host)?)))),
        }
    }
}

fn describe(user: &User, groups: Vec<String>, source: Source, files: &AccountFiles, host: &Reader) -> Result<Params> {
    let mut params = Params::default().with("ensure", "present").with("uid", user.uid).with("gid", user.gid);
    for (property, text) in [("comment", &user.comment), ("home", &user.home), ("shell", &user.shell)] {
        if !text.is_empty() {
            params.set(property, text);
        }
    }
    if !groups.is_empty() {
        params.set("groups", groups);
    }
    if host.is_root()
        && let Some(shadow) = source.shadow(&user.name, files, host)?
    {
        params.set("password", &shadow.password);
        params.mark_sensitive("password");
        for ((property, _), days) in AGES.into_iter().zip(shadow.ages) {
            params.set(property, days);
        }
        params.set("expiry", shadow.expiry_date().map(Value::from).unwrap_or_default());
    }
    Ok(params.with("provider", "useradd"))
}

fn expand_home(file: &str, home: &str) -> PathBuf {
    match file.strip_prefix("~/").or_else(|| file.strip_prefix("%h/")) {
        Some(rest) => format!("{home}/{rest}").into(),
        None => file.into(),
    }
}
