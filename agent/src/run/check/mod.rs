//! `ragent check`: whether this host can swap Puppet for ragent.

use anyhow::{Result, bail};

pub fn run(_arguments: &[String]) -> Result<u8> {
    bail!("The check command is not available")
}
