//! Copies modules whose parsers are private, in a form that `include!` takes.

use std::path::Path;

const BORROWED: [&str; 3] = [
    "agent/facts/src/resolvers/cloud/http.rs",
    "agent/facts/src/resolvers/network/netlink.rs",
    "providers/system/src/package/dpkg_status.rs",
];

fn main() {
    for path in BORROWED.map(|path| Path::new("../..").join(path)) {
        println!("cargo::rerun-if-changed={}", path.display());
        let copy = Path::new(&std::env::var("OUT_DIR").unwrap()).join(path.file_name().unwrap());
        std::fs::write(copy, std::fs::read_to_string(&path).unwrap().replace("//!", "//")).unwrap();
    }
}
