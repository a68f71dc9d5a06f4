//! Where a download goes.

use std::io::Write;

use anyhow::Result;

pub trait Sink: Write {
    /// Forgets what has been written.
    fn start_over(&mut self) -> std::io::Result<()>;

    /// Fails if what has been written is not the whole of the wanted content.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

impl Sink for Vec<u8> {
    fn start_over(&mut self) -> std::io::Result<()> {
        self.clear();
        Ok(())
    }
}
