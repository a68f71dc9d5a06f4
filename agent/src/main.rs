//! A Puppet and OpenVox agent.

mod commands;
mod daemon;
mod history;
mod limits;
mod logging;
mod run;
mod signals;
mod wording;

fn main() -> std::process::ExitCode {
    let code = commands::main();
    ragent_api::leftovers::finish();
    code.into()
}
