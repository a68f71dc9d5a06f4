//! Facter's core and external facts, read natively.
