//! The encode stage.
