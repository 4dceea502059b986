//! Drives the real binary in a scratch directory.
