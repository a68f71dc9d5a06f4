//! The `group` type.

use std::rc::Rc;

use ragent_api::{
    Attribute, CatalogIndex, Change, Context, Params, Plan, Provider, Reader, Resource, Result, Schema, Value, Writer,
    ensure,
};

use super::database::{Group, Source, all_groups, local_groups};
use super::user_spec::id;
use super::{LOCAL_FILES_ONLY, check_name, run, set_each};
use crate::tools::require_tools;

static SCHEMA: Schema = Schema {
    kind: "Group",
    doc: "A group, read through NSS and changed with groupadd, groupmod, groupdel and gpasswd.",
    providers: &["groupadd"],
    refreshes: false,
    attributes: &[
        Attribute::namevar("name", "The group's name."),
        Attribute::property("ensure", "`present` (the default) or `absent`."),
        Attribute::property("gid", "The group's number. Files keep their old number when it changes."),
        Attribute::property("members", "Users who belong to the group. They must exist."),
        Attribute::parameter("auth_membership", "Whether `members` is the whole list, so that others are removed."),
        Attribute::parameter("allowdupe", "Whether another group may have the same number."),
        Attribute::parameter("system", "Whether a new group's number comes from the system range."),
        Attribute::parameter("forcelocal", "Whether only /etc/group counts, and no directory such as LDAP."),
    ],
};

pub struct Groups;

pub struct Spec {
    name: String,
    present: bool,
    gid: Option<u32>,
    members: Option<Vec<String>>,
    only_these_members: bool,
    allow_duplicate: bool,
    system: bool,
    source: Source,
}

pub enum Step {
    Create(Rc<Spec>),
    Delete(Rc<Spec>),
    Set(Rc<Spec>, Vec<&'static str>),
}

fn sorted(names: impl IntoIterator<Item = String>) -> Vec<String> {
    names.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

impl Spec {
    /// The arguments that give the group its number.
    fn numbering(&self, host: &Reader) -> Result<Vec<String>> {
        let Some(gid) = self.gid else { return Ok(Vec::new()) };
        if self.source == Source::Files && !self.allow_duplicate {
            let taken = local_groups(host)?.iter().any(|group| group.gid == gid);
            ensure!(!taken, "GID {gid} already exists, use allowdupe to force group creation");
        }
        let shared = (self.allow_duplicate || self.source == Source::Files).then(|| "-o".to_owned());
        Ok(["-g".to_owned(), gid.to_string()].into_iter().chain(shared).collect())
    }

    fn create(&self, host: &mut Writer) -> Result<()> {
        let numbering = self.numbering(host)?;
        let shadows_directory = Source::Nss.group(&self.name, host)?.is_some();
        run(host, "groupadd", |command| {
            let command = command.args(shadows_directory.then_some(LOCAL_FILES_ONLY).into_iter().flatten());
            command.args(numbering).args(self.system.then_some("-r")).arg(&self.name)
        })?;
        self.set_members(host)
    }

    fn set_members(&self, host: &mut Writer) -> Result<()> {
        let Some(wanted) = &self.members else { return Ok(()) };
        let current = Source::Files.group(&self.name, host)?.context("the group is not in /etc/group")?.members;
        if self.only_these_members {
            return run(host, "gpasswd", |command| command.args(["-M", &wanted.join(","), &self.name]));
        }
        let mut missing = wanted.iter().filter(|member| !current.contains(member));
        missing.try_for_each(|member| run(host, "gpasswd", |command| command.args(["-a", member, &self.name])))
    }
}

fn describe(group: Group) -> Params {
    let params = Params::default().with("ensure", "present").with("gid", group.gid);
    let params = if group.members.is_empty() { params } else { params.with("members", group.members) };
    params.with("provider", "groupadd")
}

impl Provider for Groups {
    type Spec = Rc<Spec>;
    type State = Option<Group>;
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Spec>> {
        let (params, name) = (&resource.params, resource.name("name"));
        check_name("group name", &name)?;
        let split = |lists: Vec<String>| {
            let names = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
            names.filter(|name| !name.is_empty()).map(str::to_owned).collect::<Vec<_>>()
        };
        let members = params.texts("members")?.map(split);
        members.iter().flatten().try_for_each(|member| check_name("member", member))?;
        Ok(Rc::new(Spec {
            name,
            present: params.choice("ensure", &[("present", true), ("absent", false)])?.unwrap_or(true),
            gid: id(params, "gid")?,
            members,
            only_these_members: params.flag("auth_membership")? == Some(true),
            allow_duplicate: params.flag("allowdupe")? == Some(true),
            system: params.flag("system")? == Some(true),
            source: Source::of(params.flag("forcelocal")?),
        }))
    }

    fn usable(&self, _: &Rc<Spec>, host: &Reader) -> Result<Option<&'static str>> {
        require_tools(host, "groupadd", &["groupadd"]).map(|()| Some("groupadd"))
    }

    fn prefetch(&self, specs: &[&Rc<Spec>], host: &Reader) -> Result<Option<Group>> {
        specs[0].source.group(&specs[0].name, host)
    }

    fn plan(&self, spec: &Rc<Spec>, group: &Option<Group>, _: &Reader) -> Result<Plan<Step>> {
        let group = match (group, spec.present) {
            (None, false) => return Ok(Plan::InSync),
            (None, true) => return Ok(Plan::Change(vec![Change::created()], Step::Create(Rc::clone(spec)))),
            (Some(_), false) => return Ok(Plan::Change(vec![Change::removed()], Step::Delete(Rc::clone(spec)))),
            (Some(group), true) => group,
        };
        let mut changes =
            Vec::from_iter(spec.gid.filter(|gid| *gid != group.gid).map(|gid| Change::new("gid", group.gid, gid)));
        if let Some(wanted) = &spec.members {
            let kept = group.members.iter().filter(|_| !spec.only_these_members);
            let result = sorted(wanted.iter().chain(kept).cloned());
            if result != sorted(group.members.clone()) {
                let change = Change::new("members", group.members.clone(), wanted.clone());
                changes.push(change.shown(group.members.join(","), result.join(",")));
            }
        }
        let properties = changes.iter().map(|change| change.property).collect();
        Ok(Plan::of(changes, Step::Set(Rc::clone(spec), properties)))
    }

    fn apply(&self, step: &Step, host: &mut Writer) -> Result<()> {
        match step {
            Step::Create(spec) => spec.create(host).with_context(|| format!("Could not create group {}", spec.name)),
            Step::Delete(spec) => run(host, "groupdel", |command| command.arg(&spec.name))
                .with_context(|| format!("Could not delete group {}", spec.name)),
            Step::Set(spec, properties) => {
                set_each(&format!("group[{}]", spec.name), properties, host, |property, host| {
                    if property == "members" {
                        return spec.set_members(host);
                    }
                    let numbering = spec.numbering(host)?;
                    run(host, "groupmod", |command| command.args(numbering).arg(&spec.name))
                })
            }
        }
    }

    fn instances(&self, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        Ok(all_groups()
            .into_iter()
            .map(|group| Resource::new(SCHEMA.kind, group.name.clone(), describe(group)))
            .collect())
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let group = Source::of(resource.params.flag("forcelocal")?).group(&resource.name("name"), host)?;
        Ok(group.map_or_else(|| Params::default().with("ensure", "absent").with("provider", "groupadd"), describe))
    }

    fn desired(&self, _: &Resource, spec: &Rc<Spec>, _: &Reader) -> Vec<(&'static str, Value)> {
        let mut desired = vec![("ensure", if spec.present { "present" } else { "absent" }.into())];
        desired.extend(spec.gid.map(|gid| ("gid", gid.into())));
        desired.extend(spec.members.clone().map(|members| ("members", members.into())));
        desired
    }
}
