//! One planned change to a package.

use std::rc::Rc;

use super::found::Found;
use super::spec::{Manager, Spec};

pub struct Step {
    pub spec: Rc<Spec>,
    pub manager: Manager,
    /// The package before the step.
    pub found: Found,
    pub action: Action,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Install,
    Reinstall,
    Remove,
    Hold(bool),
}

pub fn mark_name(held: bool) -> &'static str {
    if held { "hold" } else { "none" }
}
