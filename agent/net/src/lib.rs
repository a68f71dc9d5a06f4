//! Certificates and the Puppet Server protocol.
