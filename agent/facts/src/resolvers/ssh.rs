//! `ssh`: the host's public keys.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::host::Host;
use crate::resolver::Legacy::Free;
use crate::resolver::{Output, Resolver};

pub(super) const RESOLVER: Resolver =
    Resolver { name: "ssh", provides: &["ssh"], legacy: &[Free("ssh*key"), Free("sshfp_*")], resolve };

/// A later directory's key replaces an earlier one's.
const DIRS: [&str; 5] = ["/etc/ssh", "/usr/local/etc/ssh", "/etc", "/usr/local/etc", "/etc/opt/ssh"];

fn resolve(host: &Host, out: &mut Output) -> Result<()> {
    let in_dir = |dir| ["rsa", "dsa", "ecdsa", "ed25519"].map(|name| format!("{dir}/ssh_host_{name}_key.pub"));
    for path in DIRS.into_iter().flat_map(in_dir) {
        let text = host.read(&path).unwrap_or_default();
        let mut words = text.split_whitespace();
        let Some(kind) = words.next() else { continue };
        let Some(key) = words.next() else { continue };
        // The numbers are those of SSHFP records.
        let (name, algorithm) = match kind {
            "ssh-rsa" => ("rsa", 1),
            "ssh-dss" => ("dsa", 2),
            "ecdsa-sha2-nistp256" | "ecdsa-sha2-nistp384" | "ecdsa-sha2-nistp521" => ("ecdsa", 3),
            "ssh-ed25519" => ("ed25519", 4),
            _ => continue,
        };
        let Ok(blob) = STANDARD.decode(key) else {
            out.warn(format!("{path}: the key is not valid base64"));
            continue;
        };
        let sha1 = format!("SSHFP {algorithm} 1 {}", hex::encode(Sha1::digest(&blob)));
        let sha256 = format!("SSHFP {algorithm} 2 {}", hex::encode(Sha256::digest(&blob)));
        out.set_legacy(format!("ssh{name}key"), key);
        out.set_legacy(format!("sshfp_{name}"), format!("{sha1}\n{sha256}"));
        out.set(
            &format!("ssh.{name}"),
            json!({"fingerprints": {"sha1": sha1, "sha256": sha256}, "key": key, "type": kind}),
        );
    }
    Ok(())
}
