//! `dmi`: what the firmware says of the machine.

use anyhow::Result;
use ragent_release::FactChange;

use crate::host::Host;
use crate::resolver::Legacy::Alias;
use crate::resolver::{Output, Resolver};

pub(super) const RESOLVER: Resolver = Resolver {
    name: "dmi",
    provides: &["dmi"],
    legacy: &[
        Alias("bios_release_date", "dmi.bios.release_date"),
        Alias("bios_vendor", "dmi.bios.vendor"),
        Alias("bios_version", "dmi.bios.version"),
        Alias("boardassettag", "dmi.board.asset_tag"),
        Alias("boardmanufacturer", "dmi.board.manufacturer"),
        Alias("boardproductname", "dmi.board.product"),
        Alias("boardserialnumber", "dmi.board.serial_number"),
        Alias("chassisassettag", "dmi.chassis.asset_tag"),
        Alias("chassistype", "dmi.chassis.type"),
        Alias("manufacturer", "dmi.manufacturer"),
        Alias("productname", "dmi.product.name"),
        Alias("productversion", "dmi.product.version"),
        Alias("serialnumber", "dmi.product.serial_number"),
        Alias("uuid", "dmi.product.uuid"),
    ],
    resolve,
};

const FILES: [(&str, &str); 12] = [
    ("dmi.bios.release_date", "bios_date"),
    ("dmi.bios.vendor", "bios_vendor"),
    ("dmi.bios.version", "bios_version"),
    ("dmi.board.asset_tag", "board_asset_tag"),
    ("dmi.board.manufacturer", "board_vendor"),
    ("dmi.board.product", "board_name"),
    ("dmi.board.serial_number", "board_serial"),
    ("dmi.chassis.asset_tag", "chassis_asset_tag"),
    ("dmi.manufacturer", "sys_vendor"),
    ("dmi.product.name", "product_name"),
    ("dmi.product.serial_number", "product_serial"),
    ("dmi.product.uuid", "product_uuid"),
];

/// SMBIOS chassis types from 1 on. Type 2, "unknown", gives no fact.
const CHASSIS_TYPES: &str = "Other,,Desktop,Low Profile Desktop,Pizza Box,Mini Tower,Tower,Portable,Laptop,Notebook,\
    Hand Held,Docking Station,All in One,Sub Notebook,Space-Saving,Lunch Box,Main System Chassis,Expansion Chassis,\
    SubChassis,Bus Expansion Chassis,Peripheral Chassis,Storage Chassis,Rack Mount Chassis,Sealed-Case PC,\
    Multi-system,CompactPCI,AdvancedTCA,Blade,Blade Enclosure,Tablet,Convertible,Detachable";
const SMALL_CHASSIS_TYPES: [&str; 4] = ["IoT Gateway", "Embedded PC", "Mini PC", "Stick PC"];

/// One field, empty if the firmware has none or only root may read it.
pub(super) fn field(host: &Host, name: &str) -> String {
    host.value(&format!("/sys/class/dmi/id/{name}")).unwrap_or_default()
}

fn resolve(host: &Host, out: &mut Output) -> Result<()> {
    for (path, file) in FILES {
        out.set(path, host.value(&format!("/sys/class/dmi/id/{file}")));
    }
    if host.has(FactChange::ProductVersion) {
        out.set("dmi.product.version", host.value("/sys/class/dmi/id/product_version"));
    }
    out.set("dmi.chassis.type", chassis_type(host));
    Ok(())
}

fn chassis_type(host: &Host) -> Option<&'static str> {
    let mut names: Vec<_> = CHASSIS_TYPES.split(',').collect();
    if host.has(FactChange::SmallChassisTypes) {
        names.extend(SMALL_CHASSIS_TYPES);
    }
    let number: usize = field(host, "chassis_type").parse().ok()?;
    names.get(number.checked_sub(1)?).copied().filter(|name| !name.is_empty())
}
