//! What is on a block device, from udev's records or, on a host without udev, from blkid.

use std::collections::HashMap;

use anyhow::Result;
use ragent_base::text::decode;

use crate::host::Host;

pub(super) type Properties = HashMap<String, String>;

/// A partition's facts, and what udev and blkid call each.
pub(super) const FIELDS: [(&str, &str, &str); 5] = [
    ("filesystem", "ID_FS_TYPE", "TYPE"),
    ("label", "ID_FS_LABEL_ENC", "LABEL"),
    ("partlabel", "ID_PART_ENTRY_NAME", "PARTLABEL"),
    ("partuuid", "ID_PART_ENTRY_UUID", "PARTUUID"),
    ("uuid", "ID_FS_UUID_ENC", "UUID"),
];

/// udev's record of the device at a path in /sys.
pub(super) fn udev(host: &Host, sys_path: &str) -> Option<Properties> {
    let device_number = host.value(&format!("{sys_path}/dev"))?;
    let record = host.read(&format!("/run/udev/data/b{device_number}"))?;
    let pairs = record.lines().filter_map(|line| line.strip_prefix("E:")?.split_once('='));
    let present = pairs.filter(|(_, value)| !value.is_empty());
    Some(present.map(|(key, value)| (key.to_owned(), unescape_hex(value))).collect())
}

/// The type of each partition that lsblk knows, by path. blkid does not list these.
pub(super) fn partition_types(host: &Host) -> Result<HashMap<String, String>> {
    let Some(program) = host.which("lsblk") else { return Ok(HashMap::new()) };
    let table = host.run(&program, &["--paths", "--raw", "--noheadings", "--output", "NAME,PARTTYPE"])?;
    let typed = table.lines().filter_map(|line| line.split_once(' ')).filter(|(_, kind)| !kind.is_empty());
    Ok(typed.map(|(path, kind)| (unescape_hex(path), kind.to_owned())).collect())
}

/// Every device that blkid knows, by path.
pub(super) fn blkid(host: &Host) -> Result<HashMap<String, Properties>> {
    let Some(program) = host.which("blkid") else { return Ok(HashMap::new()) };
    let unquote = |value: &str| value.split("\\\\").map(|part| part.replace('\\', "")).collect::<Vec<_>>().join("\\");
    let device = |paragraph: &str| {
        let pairs = paragraph.lines().filter_map(|line| line.split_once('='));
        let mut properties: Properties = pairs.map(|(key, value)| (key.to_owned(), unquote(value))).collect();
        Some((properties.remove("DEVNAME")?, properties))
    };
    Ok(host.run(&program, &["-o", "export"])?.split("\n\n").filter_map(device).collect())
}

/// `\040` is a space.
pub(super) fn unescape_octal(text: &str) -> String {
    unescape(text, "\\", 3, 8)
}

/// `\x20` is a space.
fn unescape_hex(text: &str) -> String {
    unescape(text, "\\x", 2, 16)
}

/// Replaces each `marker` and the `width` digits after it by the byte that they stand for.
fn unescape(text: &str, marker: &str, width: usize, radix: u32) -> String {
    let mut parts = text.split(marker);
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        if let Some((digits, rest)) = part.split_at_checked(width)
            && let Ok(byte) = u8::from_str_radix(digits, radix)
        {
            bytes.push(byte);
            bytes.extend(rest.bytes());
        } else {
            bytes.extend(marker.bytes().chain(part.bytes()));
        }
    }
    decode(&bytes)
}
