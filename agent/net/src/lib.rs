//! Certificates and the Puppet Server protocol.
//!
//! A [`Client`] serves one run. Its calls block, and it starts no runtime and reads no key until the first request.

mod client;
mod expiry;
mod files;
mod http;
#[doc(hidden)]
pub mod parsers;

mod srv;
pub mod ssl;
mod ssldir;
mod tls;

pub use client::{CatalogRequest, Client};
pub use expiry::first_expiry;
pub use files::Files;
pub use http::Failure;
