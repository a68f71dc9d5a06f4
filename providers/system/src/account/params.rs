//! Parameters that users and groups share.

use ragent_api::{Params, Result};

use crate::tools::check_operand;

/// A name goes into files whose separators are the colon and the comma.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    check_operand(what, name, ":,")
}

pub fn id(params: &Params, name: &str) -> Result<Option<u32>> {
    let convert = |number| u32::try_from(number).map_err(|_| params.invalid(name, "from 0 to 4294967295"));
    params.integer(name)?.map(convert).transpose()
}
