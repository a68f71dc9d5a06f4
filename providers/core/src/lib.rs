//! Providers for whole files and commands.
