//! The `group` type.

use std::collections::HashSet;
use std::rc::Rc;

use ragent_api::{
    Attribute, Capabilities, CatalogIndex, Change, Context, Disturbance, Inventory, Params, Plan, Provider, Reader,
    Resource, Result, Schema, SharedState, Suitability, Value, Writer, ensure,
};

use super::entries::Group;
use super::files::AccountFiles;
use super::nss::all_groups;
use super::source::Source;
use super::user_spec::id;
use super::{add, check_name, run, set_each};
use crate::tools::require_tools;

static SCHEMA: Schema = Schema {
    kind: "Group",
    doc: "A group, read through NSS and changed with groupadd, groupmod, groupdel and gpasswd.",
    providers: &["groupadd"],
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
    affected_paths: |_| vec!["/etc/group".into(), "/etc/gshadow".into()],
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
            let taken = AccountFiles::new(host)?.groups(host)?.numbered(gid).is_some();
            ensure!(!taken, "GID {gid} already exists, use allowdupe to force group creation");
        }
        let shared = (self.allow_duplicate || self.source == Source::Files).then(|| "-o".to_owned());
        Ok(["-g".to_owned(), gid.to_string()].into_iter().chain(shared).collect())
    }

    fn create(&self, host: &mut Writer) -> Result<()> {
        let numbering = self.numbering(host)?;
        let shadows_directory = Source::Nss.group(&self.name, &AccountFiles::new(host)?, host)?.is_some();
        add(host, "groupadd", shadows_directory, |command| {
            command.args(numbering).args(self.system.then_some("-r")).arg(&self.name)
        })?;
        self.set_members(host)
    }

    fn set_members(&self, host: &mut Writer) -> Result<()> {
        let Some(wanted) = &self.members else { return Ok(()) };
        let local = AccountFiles::new(host)?;
        let current = Source::Files.group(&self.name, &local, host)?.context("the group is not in /etc/group")?.members;
        let mut seen: HashSet<_> = current.iter().collect();
        let mut missing: Vec<_> = wanted.iter().filter(|member| seen.insert(member)).map(String::as_str).collect();
        let mut whole: Vec<_> = wanted.iter().map(String::as_str).collect();
        if !self.only_these_members {
            whole = current.iter().map(String::as_str).chain(missing.iter().copied()).collect();
        }
        let gpasswd = |host: &mut Writer, option, operand: &str| {
            run(host, "gpasswd", |command| command.args([option, operand, &self.name]))
        };
        let list = whole.join(",");
        // gpasswd refuses a whole list for a member who is gone, though that one is not ours to judge.
        let exists = |member: &String| Source::Nss.user(member, &local, host).is_ok_and(|user| user.is_some());
        if list.len() <= LONGEST_LIST && (self.only_these_members || (missing.len() > 1 && current.iter().all(exists)))
        {
            return gpasswd(host, "-M", &list);
        }
        if current.is_empty() && missing.len() > 1 {
            let fitting = list[..list.floor_char_boundary(LONGEST_LIST)].rsplit_once(',').unwrap_or_default().0;
            gpasswd(host, "-M", fitting)?;
            let added: HashSet<_> = fitting.split(',').collect();
            missing.retain(|member| !added.contains(member));
        }
        let kept: HashSet<_> = whole.into_iter().collect();
        let mut unwanted = current.iter().filter(|member| !kept.contains(member.as_str()));
        unwanted.try_for_each(|member| gpasswd(host, "-d", member))?;
        missing.into_iter().try_for_each(|member| gpasswd(host, "-a", member))
    }
}

fn describe(group: Group) -> Params {
    let params = Params::default().with("ensure", "present").with("gid", group.gid);
    let params = if group.members.is_empty() { params } else { params.with("members", group.members.to_vec()) };
    params.with("provider", "groupadd")
}

impl Provider for Groups {
    type Spec = Rc<Spec>;
    type State = AccountFiles;
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.suitability().shared_state().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Spec>> {
        let params = &resource.params;
        let name = resource.name("name");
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

    fn prefetch(&self, _: &[&Rc<Spec>], host: &Reader) -> Result<AccountFiles> {
        AccountFiles::new(host)
    }

    fn plan(&self, spec: &Rc<Spec>, local: &AccountFiles, host: &Reader) -> Result<Plan<Step>> {
        let group = match (spec.source.group(&spec.name, local, host)?, spec.present) {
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
            if result != sorted(group.members.to_vec()) {
                let change = Change::new("members", group.members.to_vec(), wanted.clone());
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
}

impl Suitability for Groups {
    fn usable(&self, _: &Rc<Spec>, host: &Reader) -> Result<Option<&'static str>> {
        require_tools(host, "groupadd", &["groupadd"]).map(|()| Some("groupadd"))
    }
}

impl SharedState for Groups {
    fn scope(&self, _: &Rc<Spec>, _: &Reader) -> Option<String> {
        Some("host".to_owned())
    }

    fn is_current(&self, local: &AccountFiles, _: Disturbance, host: &Reader) -> bool {
        local.is_unchanged(host)
    }
}

impl Inventory for Groups {
    fn instances(&self, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        Ok(all_groups()
            .into_iter()
            .map(|group| Resource::new(SCHEMA.kind, group.name.clone(), describe(group)))
            .collect())
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let group = Source::of(resource.params.flag("forcelocal")?).group(
            &resource.name("name"),
            &AccountFiles::new(host)?,
            host,
        )?;
        Ok(group.map_or_else(|| Params::default().with("ensure", "absent").with("provider", "groupadd"), describe))
    }

    fn desired(&self, _: &Resource, spec: &Rc<Spec>, _: &Reader) -> Vec<(&'static str, Value)> {
        let mut desired = vec![("ensure", if spec.present { "present" } else { "absent" }.into())];
        desired.extend(spec.gid.map(|gid| ("gid", gid.into())));
        desired.extend(spec.members.clone().map(|members| ("members", members.into())));
        desired
    }
}
