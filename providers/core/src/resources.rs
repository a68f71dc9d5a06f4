//! The `resources` type: removes what exists of a type and is not in the catalog.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use ragent_api::{
    AnyProvider, Attribute, Capabilities, CatalogIndex, Delegate, Generate, Provider, Reader, Resource, Role, Schema,
    capitalize,
};
use ragent_base::text;

use crate::login_defs::highest_system_uid_in;

pub struct Purge {
    providers: Vec<AnyProvider>,
    delegate: Option<Rc<dyn Delegate>>,
}

static SCHEMA: Schema = Schema {
    kind: "Resources",
    doc: "Removes every instance of a type that the catalog does not manage.",
    attributes: &[
        Attribute::namevar("name", "The type."),
        Attribute::parameter("purge", "Whether to remove unmanaged instances. Default false."),
        Attribute::parameter(
            "unless_system_user",
            "Spare users up to this UID. Default true: those below `UID_MIN` in login.defs. `root`, `nobody`, `bin`, `noaccess`, `daemon` and `sys` are always spared.",
        ),
        Attribute::parameter("unless_uid", "Spare the users with these UIDs."),
    ],
    ignores_files: true,
    removes_unmanaged: true,
    is_read_early: |_, _| true,
    ..Schema::DEFAULT
};

const SYSTEM_USERS: [&str; 6] = ["root", "nobody", "bin", "noaccess", "daemon", "sys"];

pub struct Spec {
    /// The type, or `None` if nothing is to be purged.
    purged: Option<String>,
    /// `None` goes by login.defs.
    highest_spared_uid: Option<i64>,
    spared_uids: Vec<i64>,
}

impl Purge {
    pub fn over(providers: Vec<AnyProvider>, delegate: Option<Rc<dyn Delegate>>) -> Self {
        Self { providers, delegate }
    }

    fn provider(&self, kind: &str) -> Result<&AnyProvider> {
        let unknown =
            || format!("Cannot purge resources of type '{}', which ragent does not support", kind.to_lowercase());
        match (self.providers.iter().find(|provider| provider.schema().kind == kind), &self.delegate) {
            (Some(provider), _) => Ok(provider),
            (None, Some(delegate)) => {
                Ok(delegate.provider(kind, "Its instances are to be purged", false).with_context(unknown)?.1)
            }
            (None, None) => anyhow::bail!(unknown()),
        }
    }
}

fn highest_system_uid(host: &Reader) -> Result<i64> {
    let definitions = host.read("/etc/login.defs")?.unwrap_or_default();
    Ok(highest_system_uid_in(&text::decode_lines(&definitions)))
}

impl Provider for Purge {
    type Spec = Spec;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.generate()
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let params = &resource.params;
        let kind = resource.name("name");
        let purged = (params.flag("purge")? == Some(true)).then(|| capitalize(&kind));
        if let Some(kind) = &purged {
            let has_ensure = self.provider(kind)?.schema().named(Role::Property).any(|name| name == "ensure");
            ensure!(has_ensure, "Purging is only supported on types that accept 'ensure'");
        }
        let highest_spared_uid = match params.flag("unless_system_user") {
            Ok(None | Some(true)) => None,
            Ok(Some(false)) => Some(-1),
            Err(_) => params.integer("unless_system_user")?,
        };
        let uids = params.texts("unless_uid")?.unwrap_or_default();
        let spared_uids =
            uids.iter().map(|uid| uid.trim().parse().map_err(|_| params.invalid("unless_uid", "integers")));
        Ok(Spec { purged, highest_spared_uid, spared_uids: spared_uids.collect::<Result<_>>()? })
    }
}

impl Generate for Purge {
    fn generate(&self, _: &Resource, spec: &Spec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let Some(provider) = spec.purged.as_deref().map(|kind| self.provider(kind)).transpose()? else {
            return Ok(Vec::new());
        };
        let inventory = provider.inventory()?;
        let mut instances = inventory.instances(catalog, host)?;
        if provider.schema().kind == "User" {
            let highest_spared = spec.highest_spared_uid.map_or_else(|| highest_system_uid(host), Ok)?;
            instances.retain(|user| {
                let uid = user.params.integer("uid").unwrap_or_default();
                !SYSTEM_USERS.contains(&user.title.as_str())
                    && uid.is_some_and(|uid| uid > highest_spared && !spec.spared_uids.contains(&uid))
            });
        }
        Ok(instances.iter().filter_map(|instance| inventory.purge(instance, catalog)).collect())
    }
}
