//! Logging, processes, atomic files and the other plumbing that all crates share.
//!
//! `atomic` and `process` act on the host directly. A lint keeps providers from calling them.

pub mod atomic;
pub mod bucket;
pub mod checksum;
pub mod family;
pub mod groups;
pub mod limits;
pub mod log;
pub mod pattern;
pub mod plugins;
pub mod process;
pub mod remote;
pub mod ruby;
pub mod selinux;
mod sink;
pub mod stat;
pub mod stop;
pub mod text;
pub mod yaml;
