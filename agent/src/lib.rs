//! A Puppet and OpenVox agent. This is a library only so that its parsers can be fuzzed.
//!
//! Imports go `cli`, `daemon`, `run`, `state`, and never back. `logging` and the small modules serve them all.

mod cli;
mod clock;
mod daemon;
mod display;
mod logging;
#[doc(hidden)]
pub mod parsers;
mod run;
mod signals;
mod state;

pub fn main() -> std::process::ExitCode {
    // Left to itself, glibc raises this limit once a catalog has been freed, and long lists then grow by copying.
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes only integers, and no other thread has been started.
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 256 << 10)
    };
    let code = cli::main();
    ragent_base::atomic::leftovers::finish();
    code.into()
}
