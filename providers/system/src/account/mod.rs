//! The `user` and `group` types, which read through NSS and write with the shadow tools.

mod commands;
pub(crate) mod entries;
mod files;
mod group;
mod nss;
mod nss_module;
mod nsswitch;
mod params;
mod source;
mod undo;
mod user;
mod user_apply;
mod user_plan;
mod user_spec;

pub use group::Groups;
pub use user::Users;
