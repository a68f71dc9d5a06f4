//! `sshkey` and `ssh_authorized_key`.

mod access;
mod authorized_key;
mod key_lines;
mod known_hosts;
mod purge;

pub use authorized_key::AuthorizedKey;
pub use known_hosts::KnownHosts;
pub use purge::unmanaged_ssh_keys;

const KEY_TYPES: [&str; 8] = [
    "ssh-dss",
    "ssh-rsa",
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "sk-ecdsa-sha2-nistp256@openssh.com",
    "sk-ssh-ed25519@openssh.com",
];

const EXPECTED_TYPE: &str = "a key type such as ssh-ed25519, ssh-rsa or ecdsa-sha2-nistp256";

/// The name that OpenSSH has for one of Puppet's short names.
fn full_type(name: &str) -> &str {
    match name {
        "dsa" => "ssh-dss",
        "rsa" => "ssh-rsa",
        "ed25519" => "ssh-ed25519",
        "ecdsa-sk" => "sk-ecdsa-sha2-nistp256@openssh.com",
        "ed25519-sk" => "sk-ssh-ed25519@openssh.com",
        full => full,
    }
}

/// The type of a key in a file. sshd also takes the name of a signature algorithm for the type that it signs with.
fn type_in_file(word: &str) -> &str {
    match word {
        "rsa-sha2-256" | "rsa-sha2-512" => "ssh-rsa",
        "rsa-sha2-256-cert-v01@openssh.com" | "rsa-sha2-512-cert-v01@openssh.com" => "ssh-rsa-cert-v01@openssh.com",
        "webauthn-sk-ecdsa-sha2-nistp256@openssh.com" => "sk-ecdsa-sha2-nistp256@openssh.com",
        "webauthn-sk-ecdsa-sha2-nistp256-cert-v01@openssh.com" => "sk-ecdsa-sha2-nistp256-cert-v01@openssh.com",
        other => other,
    }
}

/// Whether this is the full name of a type of key or of certificate.
fn is_key_type(name: &str) -> bool {
    match name.strip_suffix("-cert-v01@openssh.com") {
        Some(certified) => KEY_TYPES.iter().any(|known| known.trim_end_matches("@openssh.com") == certified),
        None => KEY_TYPES.contains(&name),
    }
}
