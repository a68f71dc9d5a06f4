//! `disks` and `partitions`, from /sys/block.

use std::collections::HashMap;

use anyhow::Result;
use ragent_release::FactChange;

use super::mounts;
use super::signatures::{self, FIELDS};
use crate::host::Host;
use crate::resolver::Output;
use crate::resolvers::units;
use crate::tree::{self, Tree};

const SECTOR_BYTES: u64 = 512;

pub(super) fn disks(host: &Host, out: &mut Output) -> Result<()> {
    let mut disks = Tree::new();
    for name in host.list("/sys/block") {
        let dir = format!("/sys/block/{name}");
        if !host.exists(&format!("{dir}/device")) {
            continue;
        }
        let file = |name: &str| host.read(&format!("{dir}/{name}")).map(|text| text.trim().to_owned());
        let udev = signatures::udev(host, &dir).unwrap_or_default();
        let first_of = |keys: &[&str]| keys.iter().find_map(|key| udev.get(*key)).map(|value| value.trim().to_owned());
        let serial = first_of(&["SCSI_IDENT_SERIAL", "ID_SCSI_SERIAL", "ID_SERIAL_SHORT", "ID_SERIAL"]);
        let size = size(host, &dir);
        let facts = tree::compact([
            ("model", file("device/model").into()),
            ("serial", serial.or_else(|| host.value(&format!("{dir}/device/serial"))).into()),
            ("size", size.map(units::bytes).into()),
            ("size_bytes", size.into()),
            ("type", file("queue/rotational").map(|spins| if spins == "0" { "ssd" } else { "hdd" }).into()),
            ("vendor", file("device/vendor").into()),
            ("wwn", first_of(&["ID_WWN_WITH_EXTENSION", "ID_WWN"]).into()),
        ]);
        for (legacy, key) in [("model", "model"), ("size", "size_bytes"), ("vendor", "vendor")] {
            out.set_legacy(format!("blockdevice_{name}_{legacy}"), facts.get(key).cloned());
        }
        disks.insert(name, facts.into());
    }
    if !disks.is_empty() {
        out.set_legacy("blockdevices", disks.keys().map(String::as_str).collect::<Vec<_>>().join(","));
        out.set("disks", disks);
    }
    Ok(())
}

pub(super) fn partitions(host: &Host, out: &mut Output) -> Result<()> {
    let devices = host.list("/sys/block");
    if devices.is_empty() {
        return Ok(());
    }
    let knows_mounts = mounts::are_known_to_facter(host);
    let mounts = if knows_mounts { mounts::list(host) } else { Vec::new() };
    // Reversed, so that a device's first mount is the one that stays.
    let mounted: HashMap<_, _> = mounts.into_iter().rev().map(|mount| (mount.device, mount.path)).collect();
    let wants_type = host.has(FactChange::PartitionType);
    // Each program is run once, and only for a device that udev doesn't know.
    let mut blkid = None;
    let mut lsblk = None;
    let mut partitions = Tree::new();
    for (path, dir) in devices.iter().flat_map(|device| volumes(host, device)) {
        let size = size(host, &dir).unwrap_or(0);
        let mut facts = tree::compact([
            ("backing_file", host.value(&format!("{dir}/loop/backing_file")).into()),
            ("mount", mounted.get(&path).cloned().into()),
            ("size", units::bytes(size).into()),
            ("size_bytes", size.into()),
        ]);
        if let Some(udev) = signatures::udev(host, &dir) {
            for (fact, key, _) in FIELDS {
                copy(udev.get(key), fact, &mut facts);
            }
            if wants_type {
                copy(udev.get("ID_PART_ENTRY_TYPE"), "parttype", &mut facts);
            }
        } else {
            let devices = blkid.get_or_insert_with(|| out.or_default(signatures::blkid(host)));
            for (fact, _, key) in FIELDS {
                copy(devices.get(&path).and_then(|tags| tags.get(key)), fact, &mut facts);
            }
            if wants_type {
                let types = lsblk.get_or_insert_with(|| out.or_default(signatures::partition_types(host)));
                copy(types.get(&path), "parttype", &mut facts);
            }
        }
        partitions.insert(path, facts.into());
    }
    let omits_empty = knows_mounts || host.has(FactChange::EmptyMountpoints);
    if !partitions.is_empty() || !omits_empty {
        out.set("partitions", partitions);
    }
    Ok(())
}

fn copy(value: Option<&String>, fact: &str, facts: &mut Tree) {
    if let Some(value) = value {
        facts.insert(fact.to_owned(), value.as_str().into());
    }
}

/// A disk's partitions, or a mapped or loop device itself, as paths in /dev and in /sys.
fn volumes(host: &Host, device: &str) -> Vec<(String, String)> {
    let dir = format!("/sys/block/{device}");
    let has = |child: &str| host.path(format!("{dir}/{child}")).is_dir();
    if has("device") {
        let partitions = host.list(&dir).into_iter().filter(|name| name.contains(device) && has(name));
        partitions.map(|name| (format!("/dev/{name}"), format!("{dir}/{name}"))).collect()
    } else if has("dm") || has("loop") {
        let mapped = host.value(&format!("{dir}/dm/name")).map(|name| format!("/dev/mapper/{name}"));
        vec![(mapped.unwrap_or_else(|| format!("/dev/{device}")), dir)]
    } else {
        Vec::new()
    }
}

fn size(host: &Host, dir: &str) -> Option<u64> {
    host.value(&format!("{dir}/size"))?.parse::<u64>().ok()?.checked_mul(SECTOR_BYTES)
}
