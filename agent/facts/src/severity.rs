//! Which failures are fatal: those that cost a fact which Facter would have had.
//!
//! A catalog compiled without such a fact can differ from Puppet's, so none is asked for.

use std::io;

use nix::errno::Errno;

/// An error that is transient, or comes from a limit that Facter does not have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Fatal(pub String);

pub(crate) fn is_fatal(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<Fatal>() || is_transient(cause))
}

pub(crate) fn is_timeout(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::TimedOut)
}

fn is_transient(cause: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(error) = cause.downcast_ref::<io::Error>() {
        let errno = error.raw_os_error().map(Errno::from_raw);
        return error.kind() == io::ErrorKind::TimedOut || errno.is_some_and(is_transient_errno);
    }
    cause.downcast_ref().copied().is_some_and(is_transient_errno)
}

fn is_transient_errno(errno: Errno) -> bool {
    use Errno::*;
    matches!(errno, EAGAIN | ECONNRESET | EINTR | EIO | EMFILE | ENFILE | ENOBUFS | ENOMEM | EPIPE | ESTALE | ETXTBSY)
}
