//! The commit stage.
