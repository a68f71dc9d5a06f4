//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;

use crate::account::entries::{Group, Shadow, User, entries_in};
use crate::package::dnf_module::Module;
pub use crate::package::version::{Requirement, Scheme};
use crate::package::{apt, dpkg_status, joint, rpm_database, yum};
use crate::service::systemd;

pub fn dpkg_status(content: &[u8]) {
    let mut status = dpkg_status::DpkgStatus::default();
    if status.merge("status", content).is_ok() {
        for name in status.names() {
            drop(black_box((status.find(&name), status.provider_of(&name))));
        }
    }
}

pub fn package_tools(output: &str) {
    let database = rpm_database::RpmDatabase::parse(output);
    for name in database.names() {
        drop(black_box(database.find(name)));
    }
    black_box((joint::simulated(output).ok(), joint::NewPackage::parse(output)));
    black_box((Module::in_file(output), Module::in_table("a", output)));
    black_box((yum::rows(output), apt::candidates_in(output, &["a", "b:amd64"])));
}

pub fn service_tools(output: &str) {
    black_box((systemd::units_in(output), systemd::names_in(output)));
}

pub fn accounts(content: &[u8]) {
    black_box((entries_in(content, User::from_fields), entries_in(content, Group::from_fields)));
    black_box(entries_in(content, Shadow::from_fields));
}

pub fn offered_versions(table: &str) {
    black_box(apt::versions_in(table));
}
