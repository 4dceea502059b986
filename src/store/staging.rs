//! Where files are written before they are published. Each writer has a directory of its own.

use super::Store;
use crate::model::Result;

fn directory(writer: &str) -> String {
    format!("_logferry/staging/{writer}")
}

/// A new one for each attempt.
pub fn staging_name(writer: &str) -> String {
    format!("{}/{}.tmp", directory(writer), uuid::Uuid::new_v4())
}

/// Removes what earlier attempts of this writer left, and nothing of any other writer's.
pub fn sweep_staging(store: &dyn Store, writer: &str) -> Result<()> {
    let directory = directory(writer);
    let left = store.list(&directory)?;
    left.iter().try_for_each(|entry| store.remove(&format!("{directory}/{}", entry.name)))
}
