//! The one integration target: a module for each behaviour.

mod catalog;
mod encode;
mod files;
mod records;
mod sql;
mod stores;
mod support;
