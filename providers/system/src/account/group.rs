//! The `group` type.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use ragent_api::{
    Attribute, Capabilities, CatalogIndex, Change, Context, Disturbance, Inventory, Params, Plan, Provider, Reader,
    Resource, Result, Schema, SharedState, Suitability, Value, Watched, Watching, Writer, ensure,
};

use super::commands::{Step, add, number_arguments, run, set_each};
use super::entries::Group;
use super::files::AccountFiles;
use super::nss::all_groups;
use super::params::{check_name, id};
use super::source::Source;
use super::undo;
use crate::tools::{managed, require_tools};

static SCHEMA: Schema = Schema {
    kind: "Group",
    doc: "A group, read through NSS and changed with the shadow tools.",
    providers: &["groupadd"],
    attributes: &[
        Attribute::namevar("name", "The group's name."),
        Attribute::property("ensure", "`present` (the default) or `absent`."),
        Attribute::property("gid", "Files keep the old number when it changes."),
        Attribute::property("members", "Users, who must exist."),
        Attribute::parameter("auth_membership", "Remove members that are not listed."),
        Attribute::parameter("allowdupe", "Allow a gid that is in use."),
        Attribute::parameter("system", "Take a new gid from the system range."),
        Attribute::parameter("forcelocal", "Only /etc/group counts, not LDAP or the like."),
    ],
    affected_paths: |_| vec!["/etc/group".into(), "/etc/gshadow".into()],
    has_side_effects: true,
    ..Schema::DEFAULT
};

/// Linux takes no longer argument.
const LONGEST_LIST: usize = (128 << 10) - 1;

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

impl Provider for Groups {
    type Spec = Rc<Spec>;
    type State = AccountFiles;
    type Step = Step<Spec>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Spec>> {
        let params = &resource.params;
        let name = resource.name("name");
        check_name("group name", &name)?;
        let members = members(params)?;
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

    fn prefetch(&self, _: &[&Rc<Spec>], host: &Reader) -> Result<AccountFiles> {
        AccountFiles::new(host)
    }

    fn plan(&self, spec: &Rc<Spec>, files: &AccountFiles, host: &Reader) -> Result<Plan<Step<Spec>>> {
        let group = match (spec.source.group(&spec.name, files, host)?, spec.present) {
            (None, false) => return Ok(Plan::InSync),
            (None, true) => return Ok(Plan::Change(vec![Change::created()], Step::Create(Rc::clone(spec)))),
            (Some(_), false) => return Ok(Plan::Change(vec![Change::removed()], Step::Delete(Rc::clone(spec)))),
            (Some(group), true) => group,
        };
        Ok(Step::plan_update(spec, spec.changes(&group)))
    }

    fn apply(&self, step: &Step<Spec>, host: &mut Writer) -> Result<()> {
        undo::record_group(&step.spec().name, step, self, host)?;
        let applied = match step {
            Step::Create(spec) => spec.create(host).with_context(|| format!("Could not create group {}", spec.name)),
            Step::Delete(spec) => run(host, "groupdel", |command| command.arg(&spec.name))
                .with_context(|| format!("Could not delete group {}", spec.name)),
            Step::Set(spec, properties) => {
                set_each(&format!("group[{}]", spec.name), properties, host, |property, host| spec.set(property, host))
            }
        };
        undo::record_result(&step.spec().name, step, self, host);
        applied
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.suitability().shared_state().inventory().watching()
    }
}

impl Suitability for Groups {
    fn usable(&self, _: &Rc<Spec>, host: &Reader) -> Result<Option<&'static str>> {
        require_tools(host, "groupadd", &["groupadd"]).map(|()| Some("groupadd"))
    }
}

impl SharedState for Groups {
    fn is_current(&self, files: &AccountFiles, _: Disturbance, host: &Reader) -> bool {
        files.is_unchanged(host)
    }
}

impl Watching for Groups {
    fn watches(&self, _: &Rc<Spec>, host: &Reader) -> Result<Vec<Watched>> {
        self.instance_watches(host)
    }

    fn instance_watches(&self, host: &Reader) -> Result<Vec<Watched>> {
        Ok(Watched::through_links(["/etc/group"], host))
    }
}

impl Inventory for Groups {
    fn instances(&self, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        let instance = |group: Group| Resource::new(SCHEMA.kind, group.name.clone(), describe(group));
        Ok(all_groups().into_iter().map(instance).collect())
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let source = Source::of(resource.params.flag("forcelocal")?);
        match source.group(&resource.name("name"), &AccountFiles::new(host)?, host)? {
            Some(group) => Ok(describe(group)),
            None => Ok(Params::default().with("ensure", "absent").with("provider", "groupadd")),
        }
    }

    fn desired(&self, _: &Resource, spec: &Rc<Spec>, _: &Reader) -> Vec<(&'static str, Value)> {
        managed([
            ("ensure", Some(if spec.present { "present" } else { "absent" }.into())),
            ("gid", spec.gid.map(Value::from)),
            ("members", spec.members.clone().map(Value::from)),
        ])
    }
}

impl Spec {
    fn changes(&self, group: &Group) -> Vec<Change> {
        let mut changes = Vec::new();
        if let Some(gid) = self.gid
            && gid != group.gid
        {
            changes.push(Change::new("gid", group.gid, gid));
        }
        if let Some(wanted) = &self.members {
            let current: BTreeSet<_> = group.members.iter().collect();
            let mut result: BTreeSet<_> = wanted.iter().collect();
            if !self.only_these_members {
                result.extend(&current);
            }
            if result != current {
                let result: Vec<_> = result.into_iter().cloned().collect();
                let change = Change::new("members", group.members.to_vec(), wanted.clone());
                changes.push(change.shown(group.members.join(","), result.join(",")));
            }
        }
        changes
    }

    fn gid_arguments(&self, host: &Reader) -> Result<Vec<String>> {
        let Some(gid) = self.gid else { return Ok(Vec::new()) };
        if self.source == Source::Files && !self.allow_duplicate {
            let taken = AccountFiles::new(host)?.groups(host)?.numbered(gid).is_some();
            ensure!(!taken, "GID {gid} already exists, use allowdupe to force group creation");
        }
        Ok(number_arguments("-g", gid, self.allow_duplicate, self.source))
    }

    fn create(&self, host: &mut Writer) -> Result<()> {
        let gid_arguments = self.gid_arguments(host)?;
        let is_known_to_nss = Source::Nss.group(&self.name, &AccountFiles::new(host)?, host)?.is_some();
        add(host, "groupadd", is_known_to_nss, |command| {
            command.args(gid_arguments).args(self.system.then_some("-r")).arg(&self.name)
        })?;
        self.set_members(host)
    }

    fn set(&self, property: &str, host: &mut Writer) -> Result<()> {
        if property == "members" {
            return self.set_members(host);
        }
        let arguments = self.gid_arguments(host)?;
        run(host, "groupmod", |command| command.args(arguments).arg(&self.name))
    }

    /// In one command where gpasswd takes the whole list, and else member by member.
    fn set_members(&self, host: &mut Writer) -> Result<()> {
        let Some(wanted) = &self.members else { return Ok(()) };
        let files = AccountFiles::new(host)?;
        let current = Source::Files.group(&self.name, &files, host)?.context("the group is not in /etc/group")?.members;
        let mut seen: HashSet<_> = current.iter().collect();
        let mut missing = Vec::new();
        for member in wanted {
            if seen.insert(member) {
                missing.push(member.as_str());
            }
        }
        let result: Vec<_> = if self.only_these_members {
            wanted.iter().map(String::as_str).collect()
        } else {
            current.iter().map(String::as_str).chain(missing.iter().copied()).collect()
        };
        let list = result.join(",");
        // gpasswd refuses a whole list for a member who is gone, though that one is not ours to judge.
        let exists = |member: &String| Source::Nss.user(member, &files, host).is_ok_and(|user| user.is_some());
        let takes_list = self.only_these_members || (missing.len() > 1 && current.iter().all(exists));
        if takes_list && list.len() <= LONGEST_LIST {
            return self.gpasswd("-M", &list, host);
        }
        if current.is_empty() && missing.len() > 1 {
            let (fitting, _) = list[..list.floor_char_boundary(LONGEST_LIST)].rsplit_once(',').unwrap_or_default();
            self.gpasswd("-M", fitting, host)?;
            let added: HashSet<_> = fitting.split(',').collect();
            missing.retain(|member| !added.contains(member));
        }
        let kept: HashSet<_> = result.into_iter().collect();
        for member in current.iter().filter(|member| !kept.contains(member.as_str())) {
            self.gpasswd("-d", member, host)?;
        }
        missing.into_iter().try_for_each(|member| self.gpasswd("-a", member, host))
    }

    fn gpasswd(&self, option: &str, operand: &str, host: &mut Writer) -> Result<()> {
        run(host, "gpasswd", |command| command.args([option, operand, &self.name]))
    }
}

fn members(params: &Params) -> Result<Option<Vec<String>>> {
    let Some(lists) = params.texts("members")? else { return Ok(None) };
    let names = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    let members: Vec<_> = names.filter(|name| !name.is_empty()).map(str::to_owned).collect();
    for member in &members {
        check_name("member", member)?;
    }
    Ok(Some(members))
}

fn describe(group: Group) -> Params {
    let params = Params::default().with("ensure", "present").with("gid", group.gid);
    let params = if group.members.is_empty() { params } else { params.with("members", group.members.to_vec()) };
    params.with("provider", "groupadd")
}
