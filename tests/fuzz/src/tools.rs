//! What system tools print, and system files with a few fields to a line.

use std::hint::black_box;

use ragent_base::process::Status;
use ragent_system::parsers;

use crate::Input;

pub fn output(input: &Input) {
    let text = input.text();
    parsers::package_tools(&text);
    parsers::service_tools(&text);
    parsers::accounts(input.body);
    ragent_facts::parsers::apt_simulation(&text);
    black_box(ragent_core::parsers::mount_points(input.body).count());
}

pub fn fields(input: &Input) {
    let text = input.text();
    black_box((Status::parse(input.body), ragent_core::parsers::range_named("SystemLow", &text)));
    parsers::offered_versions(&text);
    ragent::parsers::unit_properties(&text);
    ragent_bridge::parsers::script_start(&text);
    black_box(ragent_core::parsers::highest_system_uid_in(&text));
    ragent_facts::parsers::bond(&text);
    ragent_store::parsers::lock_table(&text);
}
