//! YAML as Ruby reads and writes it.
//!
//! Crates follow YAML 1.2. Ruby follows 1.1 in its own way, where `0644`, `no`, `1:30` and `:a` are not strings.

mod document;
pub mod scalar;
mod writer;

pub use document::Doc;
pub use writer::{Yaml, to_yaml};
