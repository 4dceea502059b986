//! The one integration target: a module for each behaviour.

mod catalog;
mod commands;
mod encode;
mod files;
mod records;
mod simulation;
mod sql;
mod stores;
mod support;
