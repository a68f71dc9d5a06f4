//! Parse: the parameters of `mount`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ragent_api::{Attribute, Resource, Schema};

use super::fstab::mount_point;
use crate::file;
use crate::property::{Property, sets_a_property};
use crate::text::{ONE_WORD, is_number, is_one_word};

pub const FSTAB: &str = "/etc/fstab";

pub const SCHEMA: Schema = Schema {
    kind: "Mount",
    doc: "An fstab entry and its mount, which a change or a refresh remounts. It comes after the mounts above it, \
          and before the files beneath it.",
    providers: &["parsed"],
    refreshes: true,
    attributes: &[
        Attribute::namevar("name", "The mount point."),
        Attribute::property("ensure", "`mounted`, `unmounted`, `present` or `defined` (fstab only), `absent`."),
        Attribute::property("device", "A device, `UUID=...`, share or directory to bind."),
        Attribute::property("blockdevice", "No effect on Linux."),
        Attribute::property("fstype", "The file system type."),
        Attribute::property("options", "As in fstab; `defaults` in a new entry."),
        Attribute::property("pass", "The fsck order; 0 by default."),
        Attribute::property("atboot", "No effect on Linux; use the option `noauto`."),
        Attribute::property("dump", "0 (the default) or 1."),
        Attribute::property("target", "By default /etc/fstab. mount(8) reads it too."),
        Attribute::parameter("remounts", "`false` unmounts and mounts in place of a remount."),
    ],
    is_read_early: file::is_target,
    has_side_effects: true,
    ..Schema::DEFAULT
};

const ENSURE_VALUES: [(&str, Status); 5] = [
    ("present", Status::Defined),
    ("defined", Status::Defined),
    ("unmounted", Status::Unmounted),
    ("absent", Status::Absent),
    ("mounted", Status::Mounted),
];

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

    pub fn is_mounted(self) -> bool {
        matches!(self, Self::Mounted | Self::Ghost)
    }

    pub fn satisfies(self, wanted: Self) -> bool {
        self == wanted || (wanted == Self::Defined && matches!(self, Self::Mounted | Self::Unmounted))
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
        let ensure = params.choice("ensure", &ENSURE_VALUES)?;
        // It has no effect, but must be valid.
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

    /// False for a swap area's `none`.
    pub fn is_path(&self) -> bool {
        self.point.starts_with('/')
    }

    pub fn property(&self, name: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.name == name)
    }
}
