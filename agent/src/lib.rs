//! A Puppet and OpenVox agent. This is a library only so that its parsers can be fuzzed.

mod commands;
mod daemon;
mod history;
mod limits;
mod logging;
#[doc(hidden)]
pub mod parsers;
mod run;
mod signals;
mod wording;

pub fn main() -> std::process::ExitCode {
    // Left to itself, glibc raises this limit once a catalog has been freed, and long lists then grow by copying.
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes only integers, and no other thread has been started.
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 256 << 10)
    };
    let code = commands::main();
    ragent_base::atomic::leftovers::finish();
    code.into()
}
