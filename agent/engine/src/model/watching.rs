//! What watching and repairs need to know of a resource.

use ragent_api::Route;
use serde::{Deserialize, Serialize};

use super::{Body, Model};
use crate::guard::guarded;

/// A resource that needs a plugin, for a repair that starts none.
#[derive(Serialize, Deserialize)]
pub struct Dormant {
    pub position: usize,
    /// The name to which it answers beside its title.
    pub identity: String,
}

impl Model<'_> {
    /// In place of admitting it: no function is called, and no plugin started.
    pub(super) fn leave_dormant(&mut self, Dormant { position, identity }: &Dormant) {
        self.members[*position].body = Body::Dormant;
        let _ = self.index.alias(*position, identity);
    }

    pub fn identity(&self, position: usize) -> String {
        let resource = &self.index[position];
        let namer = self.registry.get(resource.kind).or(self.members[position].routed_to);
        let identity = namer.and_then(|provider| guarded(|| Ok(provider.identity(resource))).ok());
        identity.unwrap_or_else(|| resource.name("path"))
    }

    /// Whether it removes what the catalog does not manage.
    pub fn purges(&self, position: usize) -> bool {
        let by_its_spec = match &self.members[position].body {
            Body::Managed(provider, spec) => provider.watching.as_ref().is_some_and(|watching| watching.purges(spec)),
            _ => false,
        };
        by_its_spec || self.schema(position).removes_unmanaged
    }

    /// Whether other resources take their settings from it, as from a schedule or a filebucket.
    pub fn serves_others(&self, position: usize) -> bool {
        let Some(built_in) = self.registry.get(self.index[position].kind) else { return false };
        let schema = built_in.schema();
        let has_own_work = schema.refreshes || schema.is_never_in_sync || schema.removes_unmanaged;
        !has_own_work && built_in.claims.is_none() && built_in.watching.is_none()
    }

    /// A plugin that takes over a built-in type, such as `exec`, claims any path that the resource mentions.
    pub fn can_be_watched(&self, position: usize) -> bool {
        let built_in = self.registry.get(self.index[position].kind);
        let type_can = match self.members[position].route {
            Route::Native => built_in.is_some_and(|it| it.watching.is_some() || !it.schema().ignores_files),
            _ => built_in.is_none_or(|it| it.claims.is_some()),
        };
        type_can && !self.is_edited(position)
    }
}
