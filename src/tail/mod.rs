//! The tail stage.
