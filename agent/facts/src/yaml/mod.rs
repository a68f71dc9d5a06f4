//! YAML as Ruby reads and writes it. Ruby follows YAML 1.1 in its own way (`yes` is true, `010` is
//! eight, `y` is a string), which no crate does, so the types of plain scalars are settled here.

mod read;
mod scalar;
mod write;

pub(crate) use read::{height, read};
pub(crate) use write::write;
