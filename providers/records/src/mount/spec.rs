//! The parameters of `mount`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ragent_api::{Attribute, Resource, Schema};

use super::fstab::mount_point;
use crate::file;
use crate::property::{ONE_WORD, Property, is_number, is_one_word, sets_a_property};

pub const FSTAB: &str = "/etc/fstab";

pub const SCHEMA: Schema = Schema {
    kind: "Mount",
    doc: "An entry in fstab, and whether it is mounted. A change or a refresh remounts it if it is mounted. \
          It comes after the mounts above it and before the files beneath it automatically.",
    providers: &["parsed"],
    refreshes: true,
    attributes: &[
        Attribute::namevar("name", "The mount point."),
        Attribute::property("ensure", "`mounted`, `unmounted`, `present` (or `defined`: only in fstab) or `absent`."),
        Attribute::property("device", "What to mount: a device, `UUID=...`, a share or a directory to bind."),
        Attribute::property("blockdevice", "For Solaris; it has no effect on Linux."),
        Attribute::property("fstype", "The type of file system."),
        Attribute::property("options", "The options as fstab spells them; `defaults` in a new entry."),
        Attribute::property("pass", "The order of checks at boot; 0 by default."),
        Attribute::property("atboot", "For Solaris; it has no effect on Linux, which has the option `noauto`."),
        Attribute::property("dump", "Whether dump(8) backs it up: 0 (the default) or 1."),
        Attribute::property("target", "The file, which mount(8) is also told to read; /etc/fstab by default."),
        Attribute::parameter("remounts", "`false` unmounts and mounts in place of `mount -o remount`."),
    ],
    is_read_early: |_, name| name == "target",
    ..Schema::DEFAULT
};

/// What a mount is, or should be.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Absent,
    /// In fstab, whether or not it is mounted.
    Defined,
    Unmounted,
    Mounted,
    /// Mounted, but not in fstab.
    Ghost,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Defined => "defined",
            Self::Unmounted => "unmounted",
            Self::Mounted => "mounted",
            Self::Ghost => "ghost",
        }
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Mounted | Self::Ghost)
    }
}

pub struct Spec {
    pub point: String,
    pub ensure: Option<Status>,
    pub properties: Vec<Property>,
    pub target: PathBuf,
    pub remounts: bool,
}

impl Spec {
    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        let point = mount_point(&resource.name("name"));
        ensure!(!point.is_empty() && !point.contains('\0'), "Invalid mount point {point:?}");
        let statuses = [Status::Defined, Status::Unmounted, Status::Absent, Status::Mounted].map(|it| (it.name(), it));
        let ensure = params.choice("ensure", &[&[("present", Status::Defined)], &statuses[..]].concat())?;
        params.flag("atboot")?;
        let zero = |name| sets_a_property(resource, &SCHEMA).then(|| Property::new(name, 0));
        let properties = [
            Property::checked(params, "device", "a device", |it| !it.is_empty() && !it.contains('\0'))?,
            Property::checked(params, "fstype", ONE_WORD, is_one_word)?,
            Property::checked(params, "options", ONE_WORD, is_one_word)?,
            Property::checked(params, "pass", "a number", is_number)?.or_else(|| zero("pass")),
            Property::checked(params, "dump", "0 or 1", |it| it == "0" || it == "1")?.or_else(|| zero("dump")),
        ];
        Ok(Self {
            point,
            ensure,
            properties: properties.into_iter().flatten().collect(),
            target: file::target(params, FSTAB)?,
            remounts: params.flag("remounts")?.unwrap_or(true),
        })
    }

    pub fn property(&self, name: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.name == name)
    }
}
