//! dpkg's database, and package versions.

use std::hint::black_box;

use ragent_system::parsers::{self, Requirement, Scheme};

use crate::Input;

pub fn dpkg_status(input: &Input) {
    parsers::dpkg_status(input.body);
}

/// Three versions, one to a line, have an order. The first is also read as a requirement.
pub fn versions(input: &Input) {
    let text = input.text();
    let [first, second, third, ..] = text.lines().collect::<Vec<_>>()[..] else { return };
    for scheme in [Scheme::Debian, Scheme::Rpm] {
        assert_eq!(scheme.compare(first, second), scheme.compare(second, first).reverse());
        assert!(scheme.compare(first, first).is_eq());
        if scheme.compare(first, second).is_lt() && scheme.compare(second, third).is_lt() {
            assert!(scheme.compare(first, third).is_lt());
        }
        let _ = black_box(Requirement::parse(first).map(|wanted| wanted.best(scheme, "a", &[second, third])));
    }
}
