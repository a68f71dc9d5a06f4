//! Completions for bash, zsh and fish. The installed scripts are stubs that ask the binary.

use std::path::Path;

use anyhow::Result;
use clap::builder::PossibleValue;
use clap::{Arg, Command, ValueHint};
use clap_complete::env::{Bash, CompleteEnv, EnvCompleter, Fish, Zsh};
use ragent_config::DEFINITIONS;

use super::commands;
use super::definition::{Subcommand, bare_command, negation, setting};
use super::output::write_file;

/// A script sets it to its shell's name.
const VARIABLE: &str = "RAGENT_COMPLETE";

/// `share` stands for /usr/share.
pub fn write(share: &Path) -> Result<()> {
    write_file(&share.join("bash-completion/completions/ragent"), &script(&Bash)?)?;
    write_file(&share.join("fish/vendor_completions.d/ragent.fish"), &script(&Fish)?)?;
    // zsh loads the file at the first Tab, which must then complete too.
    let zsh = [script(&Zsh)?, b"_clap_dynamic_completer_ragent\n".to_vec()].concat();
    write_file(&share.join("zsh/site-functions/_ragent"), &zsh)
}

fn script(shell: &dyn EnvCompleter) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    shell.write_registration(VARIABLE, "ragent", "ragent", "ragent", &mut text)?;
    Ok(text)
}

/// Prints the candidates if a script started this process, and returns whether one did.
pub fn answer_shell() -> Result<bool> {
    if std::env::var_os(VARIABLE).is_none() {
        return Ok(false);
    }
    let directory = std::env::current_dir().ok();
    Ok(CompleteEnv::with_factory(all_commands).var(VARIABLE).try_complete(std::env::args_os(), directory.as_deref())?)
}

/// Without a command, the flags are the agent's.
fn all_commands() -> Command {
    let subcommands = commands::ALL.iter().map(|(command, _)| {
        bare_command(command.name).about(command.summary).args(flags(command)).args(words(command))
    });
    bare_command("ragent").args(flags(&commands::agent::COMMAND)).subcommands(subcommands)
}

/// All are hidden, which means that they are only offered where no command, action or file is.
fn flags(command: &Subcommand) -> Vec<Arg> {
    let mut flags = command.usual_flags();
    flags.retain(|flag| !flag.is_hide_set());
    for definition in DEFINITIONS {
        let hint = if definition.is_path() { ValueHint::AnyPath } else { ValueHint::Unknown };
        let mut forms = vec![setting(definition.name).help(definition.doc).value_hint(hint)];
        if definition.kind == "boolean" {
            forms.push(negation(definition.name).help(format!("Turn {} off", definition.name)));
        }
        forms.retain(|form| flags.iter().all(|flag| flag.get_id() != form.get_id()));
        flags.extend(forms);
    }
    flags.into_iter().map(|flag| flag.hide(true)).collect()
}

fn words(command: &Subcommand) -> Vec<Arg> {
    let mut words = Vec::new();
    if !command.actions.is_empty() {
        let named = command.action_names().zip(command.actions);
        let actions: Vec<_> = named.map(|(name, (_, meaning))| PossibleValue::new(name).help(*meaning)).collect();
        words.push(Arg::new("action").value_parser(actions));
    }
    let rest = Arg::new("words").num_args(0..);
    if command.name == "config" {
        let names: Vec<_> =
            DEFINITIONS.iter().map(|setting| PossibleValue::new(setting.name).help(setting.doc)).collect();
        words.push(rest.value_parser(names));
    } else {
        words.push(rest.value_hint(ValueHint::AnyPath));
    }
    words
}
