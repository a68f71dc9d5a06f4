//! Providers that edit records inside shared files.
