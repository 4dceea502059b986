//! The sql stage.
