//! The `resources` type: removes what exists of a type and is not in the catalog.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use ragent_api::{AnyProvider, Attribute, CatalogIndex, Provider, Reader, Resource, Role, Schema};

use crate::catalog::capitalize;

pub struct Purge {
    providers: BTreeMap<&'static str, Rc<AnyProvider>>,
}

static SCHEMA: Schema = Schema {
    kind: "Resources",
    doc: "Removes every instance of a type that the catalog does not manage.",
    providers: &[],
    refreshes: false,
    attributes: &[
        Attribute::namevar("name", "The type."),
        Attribute::parameter("purge", "Whether to remove unmanaged instances. Default false."),
        Attribute::parameter(
            "unless_system_user",
            "Spare users up to this UID. Default true: those below `UID_MIN` in login.defs. `root`, `nobody`, `bin`, `noaccess`, `daemon` and `sys` are always spared.",
        ),
        Attribute::parameter("unless_uid", "Spare the users with these UIDs."),
    ],
};

const SYSTEM_USERS: [&str; 6] = ["root", "nobody", "bin", "noaccess", "daemon", "sys"];

pub struct Spec {
    /// `None` unless it purges.
    provider: Option<Rc<AnyProvider>>,
    /// `None` goes by login.defs.
    highest_spared_uid: Option<i64>,
    spared_uids: Vec<i64>,
}

impl Purge {
    pub fn over(providers: BTreeMap<&'static str, Rc<AnyProvider>>) -> Self {
        Self { providers }
    }
}

fn highest_system_uid(host: &Reader) -> Result<i64> {
    let definitions = host.read("/etc/login.defs")?.unwrap_or_default();
    let lowest_user = String::from_utf8_lossy(&definitions).lines().find_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        words.next().filter(|name| *name == "UID_MIN").and(words.next()?.parse::<i64>().ok())
    });
    Ok(lowest_user.unwrap_or(500) - 1)
}

impl Provider for Purge {
    type Spec = Spec;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let (params, kind) = (&resource.params, resource.name("name"));
        let mut provider = None;
        if params.flag("purge")? == Some(true) {
            let found = self.providers.get(&*capitalize(&kind));
            let found = found
                .with_context(|| format!("Cannot purge resources of type '{kind}', which ragent does not support"))?;
            let has_ensure = found.schema().named(Role::Property).any(|name| name == "ensure");
            ensure!(has_ensure, "Purging is only supported on types that accept 'ensure'");
            provider = Some(Rc::clone(found));
        }
        let highest_spared_uid = match params.flag("unless_system_user") {
            Ok(None | Some(true)) => None,
            Ok(Some(false)) => Some(-1),
            Err(_) => params.integer("unless_system_user")?,
        };
        let uids = params.texts("unless_uid")?.unwrap_or_default();
        let spared_uids =
            uids.iter().map(|uid| uid.trim().parse().map_err(|_| params.invalid("unless_uid", "integers")));
        Ok(Spec { provider, highest_spared_uid, spared_uids: spared_uids.collect::<Result<_>>()? })
    }

    fn generate(&self, _: &Resource, spec: &Spec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let Some(provider) = &spec.provider else { return Ok(Vec::new()) };
        let mut instances = provider.instances(catalog, host)?;
        if provider.schema().kind == "User" {
            let highest_spared = spec.highest_spared_uid.map_or_else(|| highest_system_uid(host), Ok)?;
            instances.retain(|user| {
                let uid = user.params.integer("uid").unwrap_or_default();
                !SYSTEM_USERS.contains(&user.title.as_str())
                    && uid.is_some_and(|uid| uid > highest_spared && !spec.spared_uids.contains(&uid))
            });
        }
        Ok(instances.iter().filter_map(|instance| provider.purge(instance, catalog)).collect())
    }
}
