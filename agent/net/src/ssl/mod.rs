//! This host's key and certificate: enrolment, renewal, and what `ssldir` holds.

mod ca;
mod describe;
mod enrol;
mod manual;
mod oids;
mod refresh;
pub(crate) mod request;
mod yaml_file;

pub use describe::{clean, fingerprint, show, verify};
pub use enrol::{Enrolment, enrol};
pub use manual::{download_cert, generate_request, submit_request};
