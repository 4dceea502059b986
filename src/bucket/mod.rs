//! The bucket stage.
