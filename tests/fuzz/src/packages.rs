//! dpkg's database, package versions, and what system tools print.

use std::hint::black_box;

use ragent_system::parsers::{self, Requirement, Scheme};

use crate::Input;

/// Any label but `status` is a version, as are the two lines that follow it.
pub fn dpkg_and_versions(input: &Input) {
    if input.label == "status" {
        return parsers::dpkg_status(input.body);
    }
    let text = input.text();
    let (left, right) = text.trim_end().split_once('\n').unwrap_or_default();
    for scheme in [Scheme::Debian, Scheme::Rpm] {
        assert_eq!(scheme.compare(left, right), scheme.compare(right, left).reverse());
        assert!(scheme.compare(left, left).is_eq());
        let _ = black_box(Requirement::parse(left).map(|wanted| wanted.best(scheme, "a", &[right, input.label])));
    }
}

/// Every parser gets every input.
pub fn tool_output(input: &Input) {
    let text = input.text();
    parsers::package_tools(&text);
    parsers::service_tools(&text);
    parsers::accounts(input.body);
    ragent_facts::parsers::apt_simulation(&text);
    black_box(ragent_core::parsers::mount_points(input.body).count());
}
