//! Capabilities that say when a resource can have its turn, and what is read for it.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{Timestamp, Zoned};

use crate::provider::erased::{Erased, own};
use crate::{AnySpec, AnyState, Disturbance, Provider, Reader};

/// For a type that needs tools, which the run itself may install.
pub trait Suitability: Provider {
    /// The name for the report's `provider_used`. An error says why no provider can work on this host yet:
    /// the resource then waits until nothing else is ready, and fails if that is still so.
    fn usable(&self, spec: &Self::Spec, host: &Reader) -> Result<Option<&'static str>>;
}

impl<P: Suitability> Suitability for Erased<P> {
    fn usable(&self, spec: &AnySpec, host: &Reader) -> Result<Option<&'static str>> {
        self.0.usable(own(spec), host)
    }
}

/// Lets one `prefetch` serve many resources. It gets the current one, and some or all that are still to come.
pub trait SharedState: Provider {
    /// Who shares a `State`, such as all systemd units. With `None`, the resource gets its own.
    /// By default, all resources of the type share one.
    fn scope(&self, _spec: &Self::Spec, _host: &Reader) -> Option<String> {
        Some(String::new())
    }

    /// Whether `state` still holds after a probe or a write anywhere on the host. If it is kept across a
    /// probe and a resource then looks out of sync, the engine reads the state again before acting.
    fn is_current(&self, state: &Self::State, since: Disturbance, host: &Reader) -> bool;
}

impl<P: SharedState> SharedState for Erased<P> {
    fn scope(&self, spec: &AnySpec, host: &Reader) -> Option<String> {
        self.0.scope(own(spec), host)
    }

    fn is_current(&self, state: &AnyState, since: Disturbance, host: &Reader) -> bool {
        self.0.is_current(own(state), since, host)
    }
}

/// Lets a resource have its turn while edits to shared files are unsaved.
pub trait Footprint: Provider {
    fn sharing(&self, spec: &Self::Spec, host: &Reader) -> Sharing;
}

impl<P: Footprint> Footprint for Erased<P> {
    fn sharing(&self, spec: &AnySpec, host: &Reader) -> Sharing {
        self.0.sharing(own(spec), host)
    }
}

/// What a resource has to do with the files whose edits are unsaved.
#[derive(Clone, Debug, PartialEq)]
pub enum Sharing {
    /// It sees the unsaved edits of one file, and does nothing but hand more to [`crate::Writer::save`].
    Edits {
        /// See [`crate::Unsaved::path`].
        path: PathBuf,
        /// How the file is read and written, as with whose rights. Edits wait together only if this is the same.
        access: String,
    },
    /// It neither sees nor affects the files with unsaved edits.
    Apart,
    /// The edits are saved before its turn.
    Unknown,
}

/// For a type that fetches from the server.
pub trait Downloads: Provider {
    /// Called for each resource before the first is applied, so that its requests can be made ahead of its turn.
    fn hint_downloads(&self, spec: &Self::Spec, host: &Reader);
}

impl<P: Downloads> Downloads for Erased<P> {
    fn hint_downloads(&self, spec: &AnySpec, host: &Reader) {
        self.0.hint_downloads(own(spec), host);
    }
}

/// For the type that the `schedule` metaparameter names.
pub trait Timetable: Provider {
    fn is_due(&self, spec: &Self::Spec, last_checked: Option<Timestamp>, now: &Zoned) -> bool;
}

impl<P: Timetable> Timetable for Erased<P> {
    fn is_due(&self, spec: &AnySpec, last_checked: Option<Timestamp>, now: &Zoned) -> bool {
        self.0.is_due(own(spec), last_checked, now)
    }
}
