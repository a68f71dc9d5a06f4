//! `ragent swap`

use anyhow::{Result, bail};

pub fn run(_arguments: &[String]) -> Result<u8> {
    bail!("The swap command is not available")
}
