//! Puppet's settings, from puppet.conf and the command line.
