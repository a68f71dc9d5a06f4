//! This host's key and certificate: enrolment, renewal, and what `ssldir` holds.

mod describe;
mod enrol;
mod keys;
mod oids;
mod refresh;
pub(crate) mod request;
mod steps;

pub use describe::{clean, fingerprint, show, verify};
pub use enrol::{Enrolment, enrol};
pub(crate) use keys::Keys;
pub use steps::{download_cert, generate_request, submit_request};
