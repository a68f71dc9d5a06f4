//! Carries a file's extended attributes over to its replacement.

use std::fs::File;
use std::io;

use anyhow::{Context, Result};
use xattr::FileExt;

const ACL: &str = "system.posix_acl_access";
/// These vouch for the old content, so they must not pass to the new.
const CONTENT_BOUND: [&str; 3] = ["security.capability", "security.ima", "security.evm"];

pub(super) fn copy(old: &File, new: &File, mode: u32) -> Result<()> {
    // What the directory's default ACL gave the new file would open it to people who could not read the old one.
    let _ = new.remove_xattr(ACL);
    for name in old.list_xattr().into_iter().flatten().filter(|name| !CONTENT_BOUND.iter().any(|bound| name == bound)) {
        let Some(mut value) = old.get_xattr(&name)? else { continue };
        if name == ACL {
            fit_acl_to_mode(&mut value, mode);
        }
        match new.set_xattr(&name, &value) {
            Err(error) if !matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied) => {
                return Err(error).with_context(|| format!("Could not keep its attribute {}", name.display()));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Setting an ACL sets the mode too. This keeps the file from having the old, wider mode for a moment.
fn fit_acl_to_mode(acl: &mut [u8], mode: u32) {
    const MASK: u8 = 0x10;
    const OTHER: u8 = 0x20;
    for entry in acl.get_mut(4..).unwrap_or_default().chunks_exact_mut(8) {
        match entry[0] {
            MASK => entry[2] = (mode >> 3 & 7) as u8,
            OTHER => entry[2] = (mode & 7) as u8,
            _ => {}
        }
    }
}
