//! Waiting while another program, such as unattended-upgrades, holds the package database.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use ragent_api::{Reader, Result, ensure};
use ragent_base::log::Level;
use ragent_base::stop;

use super::rpm_database;
use super::version::Scheme;

const TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const DEBIAN_LOCKS: [&str; 3] = ["/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/cache/apt/archives/lock"];
/// dnf5 fails at once if this is held. dnf 4 and yum wait for theirs.
const DNF5_LOCK: &str = "/run/dnf/rpmtransaction.lock";

/// The time that a run has spent waiting. All its packages share one limit, so a stuck holder costs it once.
#[derive(Default)]
pub struct LockWait {
    waited: Cell<Duration>,
}

impl LockWait {
    pub fn wait(&self, scheme: Scheme, host: &Reader) -> Result<()> {
        let locks = locks_of(scheme);
        let mut announced = false;
        while let Some((lock, holder)) = locks.iter().find_map(|lock| Some((lock.display(), holder(lock, host)?))) {
            let waited = self.waited.get();
            ensure!(
                waited < TIMEOUT && !stop::requested(),
                "{holder} still holds {lock}, after {} seconds of waiting in this run",
                waited.as_secs()
            );
            if !announced {
                announced = true;
                host.log(Level::Notice, format_args!("Waiting for {holder} to release {lock}"));
            }
            std::thread::sleep(POLL_INTERVAL);
            self.waited.set(waited + POLL_INTERVAL);
        }
        Ok(())
    }
}

fn locks_of(scheme: Scheme) -> Vec<PathBuf> {
    match scheme {
        Scheme::Debian => DEBIAN_LOCKS.iter().map(PathBuf::from).collect(),
        Scheme::Rpm => {
            let of_rpm = rpm_database::DIRECTORIES.iter().map(|directory| Path::new(directory).join(".rpm.lock"));
            of_rpm.chain([DNF5_LOCK.into()]).collect()
        }
    }
}

/// The program that holds a package database, such as `apt-get (process 7)`.
pub fn package_manager_at_work() -> Option<String> {
    let host = Reader::default();
    [Scheme::Debian, Scheme::Rpm].into_iter().flat_map(locks_of).find_map(|lock| holder(&lock, &host))
}

/// A lock that can't be examined is left for the package manager to complain about.
fn holder(lock: &Path, host: &Reader) -> Option<String> {
    let file = host.open_followed(lock).ok()??;
    // SAFETY: flock holds only integers, and zeroes describe the whole file.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    range.l_type = libc::F_WRLCK as _;
    fcntl(&file, FcntlArg::F_GETLK(&mut range)).ok()?;
    if i32::from(range.l_type) == libc::F_UNLCK {
        return None;
    }
    match host.read(format!("/proc/{}/comm", range.l_pid)) {
        Ok(Some(name)) => Some(format!("{} (process {})", String::from_utf8_lossy(&name).trim(), range.l_pid)),
        _ => Some("another program".to_owned()),
    }
}
