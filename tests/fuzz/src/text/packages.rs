//! dpkg's database, and package versions.

#[path = "../../../../providers/system/src/package/version.rs"]
mod version;

mod inventory {
    #[derive(Default)]
    pub struct Found {
        pub name: String,
        pub plain_name: String,
        pub versions: Vec<String>,
        pub has_remains: bool,
        pub held: bool,
    }

    impl Found {
        pub fn nothing(_: &str) -> Self {
            Self::default()
        }
    }
}

mod dpkg_status {
    include!(concat!(env!("OUT_DIR"), "/dpkg_status.rs"));

    pub fn read(body: &[u8]) {
        let mut status = Status::default();
        if status.merge("status", body).is_ok() {
            status.names().for_each(|name| drop((status.find(name), status.provider_of(name))));
        }
    }
}

use version::{Requirement, Scheme};

pub fn read(label: &str, body: &[u8]) {
    if label == "status" {
        return dpkg_status::read(body);
    }
    let text = String::from_utf8_lossy(body);
    let (left, right) = text.split_once('\n').unwrap_or_default();
    for scheme in [Scheme::Debian, Scheme::Rpm] {
        assert_eq!(scheme.compare(left, right), scheme.compare(right, left).reverse());
        assert!(scheme.compare(left, left).is_eq());
        drop(Requirement::parse(left).map(|wanted| wanted.best(scheme, "a", &[right, label])));
    }
}
