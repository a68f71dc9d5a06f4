//! A Puppet and OpenVox agent.

mod commands;
mod daemon;
mod limits;
mod logging;
mod run;
mod signals;

fn main() -> std::process::ExitCode {
    commands::main().into()
}
