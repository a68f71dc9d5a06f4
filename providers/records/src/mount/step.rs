//! Apply: edits fstab, and runs mount(8) or umount(8).

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::{Context, Result};
use ragent_api::{Command, Writer};
use ragent_base::log::Level;
use ragent_base::text::encode_lossless;

use super::spec::{FSTAB, Spec};
use super::state::State;
use crate::file::feasible;
use crate::lines::Edit;
use crate::shared::Patch;

pub struct Step {
    point: String,
    patch: Result<Patch>,
    action: Action,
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
        Self { point: spec.point.clone(), patch, action }
    }

    pub fn apply(&self, host: &mut Writer) -> Result<()> {
        let patch = feasible(&self.patch)?;
        match self.action {
            Action::EditOnly => patch.write(host),
            Action::Mount => {
                patch.write(host)?;
                self.run("mount", &[], host)
            }
            Action::Unmount => {
                // This comes first, so that a busy file system keeps its entry.
                self.run("umount", &[], host)?;
                patch.write(host)
            }
            Action::Remount | Action::UnmountAndMount => self.edit_and_remount(patch, host),
        }
    }

    /// Options that are refused are taken out of fstab again, or the next run would find the mount in sync.
    fn edit_and_remount(&self, patch: &Patch, host: &mut Writer) -> Result<()> {
        let edits_existing_file = patch.file.exists() && !patch.edits.is_empty();
        let old_content = edits_existing_file.then(|| patch.file.document().print());
        patch.write(host)?;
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
