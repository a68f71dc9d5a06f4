//! Paths as catalogs spell them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ragent_api::{Result, ensure};

/// Without repeated or trailing slashes, `.` and `..`. Like Puppet, this does not look at the host.
pub fn normalize(path: &str) -> String {
    let may_be_unclean = path.contains("//") || path.contains("/.") || path.ends_with('/');
    if !path.starts_with('/') || !may_be_unclean {
        return path.to_owned();
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

pub fn absolute(path: &str) -> Result<String> {
    ensure!(path.starts_with('/') && !path.contains('\0'), "File paths must be fully qualified, not '{path}'");
    Ok(normalize(path))
}

/// A resource title for a path found on the host. Bytes that aren't UTF-8 are escaped, so no two titles are alike.
pub fn title_of(path: &Path) -> String {
    let mut title = String::with_capacity(path.as_os_str().len());
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        title.push_str(chunk.valid());
        title.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    title
}

#[cfg(test)]
mod tests {
    #[test]
    fn spellings_of_one_path_become_one() {
        for spelling in ["/a/b", "/a//b/", "/a/./c/../b", "/../a/b"] {
            assert_eq!(super::normalize(spelling), "/a/b");
        }
        assert_eq!(super::normalize("//"), "/");
    }
}
