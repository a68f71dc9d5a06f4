//! Whether a run makes its changes.

use crate::Params;

/// It is decided once, from the settings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    #[default]
    Enforce,
    /// `noop` in puppet.conf. A resource with `noop => false` is applied all the same.
    Noop,
    /// The `--noop` flag, which no resource can opt out of.
    StrictNoop,
}

impl Mode {
    pub fn is_noop(self) -> bool {
        self != Self::Enforce
    }

    /// For the resource with these parameters.
    pub fn is_noop_for(self, params: &Params) -> bool {
        match params.flag("noop").unwrap_or_default() {
            Some(true) => true,
            Some(false) => self == Self::StrictNoop,
            None => self.is_noop(),
        }
    }
}
