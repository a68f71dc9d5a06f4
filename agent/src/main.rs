//! A Puppet and OpenVox agent.

mod commands;
mod daemon;
mod limits;
mod logging;
mod run;
mod signals;

fn main() -> std::process::ExitCode {
    let code = commands::main();
    ragent_api::leftovers::finish();
    code.into()
}
