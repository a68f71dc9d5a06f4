//! What a provider implements, and its only way to the host.
