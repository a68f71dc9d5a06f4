//! The `resources` type: removes what exists of a type and is not in the catalog.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use ragent_api::{
    AnyProvider, Attribute, Capabilities, CatalogIndex, Delegate, Generate, Provider, Reader, Resource, Role, Schema,
    Watched, Watching, capitalize,
};
use ragent_base::text;

use crate::login_defs::highest_system_uid_in;

static SCHEMA: Schema = Schema {
    kind: "Resources",
    doc: "Removes a type's unmanaged instances.",
    attributes: &[
        Attribute::namevar("name", "The type."),
        Attribute::parameter("purge", "Default false."),
        Attribute::parameter(
            "unless_system_user",
            "Spare users up to this UID. Default true: below `UID_MIN` in login.defs, or 1000. `root`, `nobody`, `bin`, `noaccess`, `daemon` and `sys` always stay.",
        ),
        Attribute::parameter("unless_uid", "Spare these UIDs."),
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

pub struct Purge {
    providers: Vec<AnyProvider>,
    delegate: Option<Rc<dyn Delegate>>,
}

impl Purge {
    pub fn new(providers: Vec<AnyProvider>, delegate: Option<Rc<dyn Delegate>>) -> Self {
        Self { providers, delegate }
    }

    fn provider(&self, kind: &str) -> Result<&AnyProvider> {
        if let Some(provider) = self.providers.iter().find(|provider| provider.schema().kind == kind) {
            return Ok(provider);
        }
        let unknown =
            format!("Cannot purge resources of type '{}', which ragent does not support", kind.to_lowercase());
        let Some(delegate) = &self.delegate else { bail!(unknown) };
        let (_, provider) = delegate.provider(kind, "Its instances are to be purged", false).context(unknown)?;
        Ok(provider)
    }
}

impl Provider for Purge {
    type Spec = Spec;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let params = &resource.params;
        let purged = (params.flag("purge")? == Some(true)).then(|| capitalize(&resource.name("name")));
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
        let spared_uids: Result<_, _> = uids.iter().map(|uid| uid.trim().parse()).collect();
        let spared_uids = spared_uids.map_err(|_| params.invalid("unless_uid", "integers"))?;
        Ok(Spec { purged, highest_spared_uid, spared_uids })
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.generate().watching()
    }
}

impl Watching for Purge {
    fn watches(&self, spec: &Spec, host: &Reader) -> Result<Vec<Watched>> {
        let Some(kind) = &spec.purged else { return Ok(Vec::new()) };
        match &self.provider(kind)?.watching {
            Some(watching) => watching.instance_watches(host),
            None => Ok(Vec::new()),
        }
    }

    fn purges(&self, spec: &Spec) -> bool {
        spec.purged.is_some()
    }
}

impl Generate for Purge {
    fn generate(&self, _: &Resource, spec: &Spec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let Some(kind) = &spec.purged else { return Ok(Vec::new()) };
        let inventory = self.provider(kind)?.inventory()?;
        let mut instances = inventory.instances(catalog, host)?;
        if kind == "User" {
            spare_users(&mut instances, spec, host)?;
        }
        Ok(instances.iter().filter_map(|instance| inventory.purge(instance, catalog)).collect())
    }
}

fn spare_users(users: &mut Vec<Resource>, spec: &Spec, host: &Reader) -> Result<()> {
    let highest_spared = match spec.highest_spared_uid {
        Some(uid) => uid,
        None => highest_system_uid_in(&text::decode_lines(&host.read("/etc/login.defs")?.unwrap_or_default())),
    };
    users.retain(|user| {
        let Ok(Some(uid)) = user.params.integer("uid") else { return false };
        uid > highest_spared && !spec.spared_uids.contains(&uid) && !SYSTEM_USERS.contains(&user.title.as_str())
    });
    Ok(())
}
