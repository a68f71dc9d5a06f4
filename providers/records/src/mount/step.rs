//! Apply: edits fstab, and runs mount(8) or umount(8).

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::{Context, Result};
use ragent_api::{Command, Params, Phase, Resource, Writer};
use ragent_base::log::Level;
use ragent_base::text::encode_lossless;

use super::spec::{FSTAB, Spec};
use super::state::State;
use crate::file::feasible;
use crate::lines::Edit;
use crate::shared::Patch;

/// The type of the resource that takes a mount or an unmount back.
pub const INVERSE_KIND: &str = "Live_mount";

pub struct Step {
    point: String,
    patch: Result<Patch>,
    action: Action,
    was_listed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    EditOnly,
    Mount,
    Unmount,
    Remount,
    UnmountAndMount,
}

impl Action {
    /// A swap area is never remounted.
    pub fn remount_for(spec: &Spec) -> Self {
        if spec.property("fstype").is_some_and(|fstype| fstype.text() == "swap") {
            Self::EditOnly
        } else if spec.remounts {
            Self::Remount
        } else {
            Self::UnmountAndMount
        }
    }
}

impl Step {
    pub fn new(spec: &Spec, state: &State, edits: Result<Vec<Edit>>, action: Action) -> Self {
        let patch = edits.map(|edits| state.fstab.patch(edits).with_backup());
        Self { point: spec.point.clone(), patch, action, was_listed: state.lists(&spec.point) }
    }

    pub fn apply(&self, host: &mut Writer) -> Result<()> {
        let patch = feasible(&self.patch)?;
        match self.action {
            Action::EditOnly => patch.write(host),
            Action::Mount => {
                patch.write(host)?;
                host.take_back_by(&self.inverse(patch, false), Phase::InReverse)?;
                self.run("mount", &[], host)
            }
            Action::Unmount => {
                if self.was_listed {
                    host.take_back_by(&self.inverse(patch, true), Phase::InReverse)?;
                } else {
                    host.cannot_take_back("it unmounted a file system that fstab did not list");
                }
                // This comes first, so that a busy file system keeps its entry.
                self.run("umount", &[], host)?;
                patch.write(host)
            }
            Action::Remount | Action::UnmountAndMount => self.edit_and_remount(patch, host),
        }
    }

    fn inverse(&self, patch: &Patch, was_mounted: bool) -> Resource {
        let params = Params::default().with("mounted", was_mounted).with("target", &*patch.file.path.to_string_lossy());
        Resource::new(INVERSE_KIND, &self.point, params)
    }

    /// Options that are refused are taken out of fstab again, or the next run would find the mount in sync.
    fn edit_and_remount(&self, patch: &Patch, host: &mut Writer) -> Result<()> {
        let edits_existing_file = patch.file.exists() && !patch.edits.is_empty();
        let old_content = edits_existing_file.then(|| patch.file.document().print());
        patch.write(host)?;
        if patch.edits.is_empty() {
            host.take_back_by_refresh();
        } else {
            let mut inverse = self.inverse(patch, true);
            inverse.params.set("remounts", self.action == Action::Remount);
            host.take_back_by(&inverse, Phase::Last)?;
        }
        let Err(error) = self.remount(host) else { return Ok(()) };
        if let Some(content) = old_content {
            patch.file.restore(&content, host).with_context(|| format!("{error:#}; the old entry is not restored"))?;
        }
        Err(error)
    }

    fn remount(&self, host: &mut Writer) -> Result<()> {
        host.log(Level::Info, "Remounting");
        if self.action == Action::Remount {
            return self.run("mount", &["-o", "remount"], host);
        }
        self.run("umount", &[], host)?;
        self.run("mount", &[], host)
    }

    fn run(&self, program: &str, options: &[&str], host: &mut Writer) -> Result<()> {
        let path = host.which(program).with_context(|| format!("Command {program} is missing"))?;
        let mut command = Command::new(path).args(options);
        let target = &feasible(&self.patch)?.file.path;
        if program == "mount" && target != Path::new(FSTAB) {
            command = command.arg("--fstab").arg(target);
        }
        if self.point.starts_with('-') {
            command = command.arg("--");
        }
        let point = OsString::from_vec(encode_lossless(&self.point));
        host.run(&command.arg(point))?.checked()?;
        Ok(())
    }
}
