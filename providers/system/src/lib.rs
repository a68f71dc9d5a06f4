//! Providers for packages, services and accounts.
