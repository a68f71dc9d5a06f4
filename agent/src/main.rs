//! A Puppet and OpenVox agent.

fn main() -> std::process::ExitCode {
    ragent::main()
}
