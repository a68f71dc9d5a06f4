//! Providers that edit records inside shared files.
//!
//! Each opens a [`shared::SharedFile`], plans [`lines::Edit`]s to its own record, and leaves the other lines alone.

mod cron;
mod editor;
mod file;
mod file_line;
mod host;
mod ini;
mod lines;
mod mailalias;
mod mount;
#[doc(hidden)]
pub mod parsers;
mod property;
mod record_index;
mod search;
mod shared;
mod ssh;
mod table;
mod text;
mod yumrepo;

use std::rc::Rc;

use editor::EditorProvider;
use ragent_api::AnyProvider;
use ragent_base::plugins::InstalledModules;
pub use ssh::unmanaged_ssh_keys;
use table::TableProvider;

pub fn providers(modules: &Rc<InstalledModules>) -> Vec<AnyProvider> {
    vec![
        AnyProvider::new(cron::Cron),
        AnyProvider::new(EditorProvider::<file_line::FileLine>::new(modules)),
        AnyProvider::new(TableProvider(host::Hosts)),
        AnyProvider::new(EditorProvider::<ini::IniSetting>::new(modules)),
        AnyProvider::new(EditorProvider::<ini::IniSubsetting>::new(modules)),
        AnyProvider::new(TableProvider(mailalias::Aliases)),
        AnyProvider::new(mount::Mount),
        AnyProvider::new(ssh::AuthorizedKey),
        AnyProvider::new(TableProvider(ssh::KnownHosts)),
        AnyProvider::new(yumrepo::Yumrepo),
    ]
}

/// For the types that only the record of a run holds.
pub fn undo_providers() -> Vec<AnyProvider> {
    vec![AnyProvider::new(cron::undo::EarlierCrontab), AnyProvider::new(mount::undo::LiveMount)]
}
