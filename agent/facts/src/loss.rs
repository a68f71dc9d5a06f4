//! Tells a fact that Facter would have had from one that it would lack too.
//!
//! A catalog compiled without the first kind can differ from Puppet's, so none is asked for.

use std::{fmt, io};

/// The cause of an error is a bound that Facter does not have, or will pass.
#[derive(Debug)]
pub(crate) struct Loss(pub String);

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Loss {}

pub(crate) fn is_loss(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<Loss>() || is_transient(cause))
}

pub(crate) fn is_timeout(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::TimedOut)
}

fn is_transient(cause: &(dyn std::error::Error + 'static)) -> bool {
    use libc::{EAGAIN, ECONNRESET, EINTR, EIO, EMFILE, ENFILE, ENOBUFS, ENOMEM, EPIPE, ESTALE, ETXTBSY};
    let io_error = cause.downcast_ref::<io::Error>();
    let errno = cause.downcast_ref::<nix::errno::Errno>().map(|errno| *errno as i32);
    let code = io_error.and_then(io::Error::raw_os_error).or(errno);
    io_error.is_some_and(|error| error.kind() == io::ErrorKind::TimedOut)
        || matches!(
            code,
            Some(EAGAIN | ECONNRESET | EINTR | EIO | EMFILE | ENFILE | ENOBUFS | ENOMEM | EPIPE | ESTALE | ETXTBSY)
        )
}
