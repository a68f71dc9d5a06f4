//! What takes over where no built-in provider fits: Ruby, and outside providers.

use anyhow::Result;

use crate::{AnyProvider, Resource};

pub trait Delegate {
    /// Why a resource that a built-in provider would take must be handed over all the same.
    fn objection(&self, resource: &Resource) -> Option<String>;

    /// The provider for a type, or an error that says why there is none. `reason` is for the log.
    /// With `generated`, the resource was made by another that this delegate manages.
    fn provider(&self, kind: &str, reason: &str, generated: bool) -> Result<(Route, &'static AnyProvider)>;

    /// Whether the host has a plugin for a type, be it usable or not.
    fn has_plugin_for(&self, kind: &str) -> bool;

    /// The parameters that plugins have so far set on a resource that a built-in provider manages, as rich JSON.
    fn edits_of(&self, resource: &Resource) -> Vec<(&'static str, serde_json::Value)>;

    /// Replaces a parameter with what it comes to once its Deferred functions have been called.
    fn evaluate(&self, resource: &mut Resource, name: &'static str) -> Result<()>;
}

/// Who manages a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Route {
    Native,
    Ruby,
    Outside,
    Unsupported,
}
