//! What `run` tells a target.

use std::path::PathBuf;
use std::sync::LazyLock;

pub static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| std::env::var("FUZZ_SCRATCH").unwrap().into());

pub fn file(name: &str, content: &[u8]) -> PathBuf {
    let path = FOLDER.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

/// An input's first line says what the rest is.
pub fn labelled(input: &[u8]) -> Option<(&str, &[u8])> {
    let end = input.iter().position(|byte| *byte == b'\n')?;
    Some((std::str::from_utf8(&input[..end]).ok()?, &input[end + 1..]))
}
