//! A pipeline's accounts, kept in the same transactions as the records they count.

use serde::{Deserialize, Serialize};

/// `read` = `committed` + `rejected` + `filtered` + `quarantined` + the records in the spool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub read: u64,
    pub committed: u64,
    pub rejected: u64,
    /// Dropped on purpose, by `sql` or `start`.
    pub filtered: u64,
    /// In damaged chunks that were set aside.
    pub quarantined: u64,
    /// Older than the watermark when they were read.
    pub late: u64,
    pub read_bytes: u64,
    /// Deleted or truncated before they could be read.
    pub lost_bytes: u64,
    /// NULs skipped in sparse files.
    pub hole_bytes: u64,
    /// Parts of records, and their bytes; parts of rejects are not counted.
    pub parts: u64,
    pub part_bytes: u64,
    /// Sealed parts that were not found at their URL and were uploaded again.
    pub reuploads: u64,
}

impl Totals {
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        self.combine(more, u64::saturating_add)
    }

    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            read: by(self.read, other.read),
            committed: by(self.committed, other.committed),
            rejected: by(self.rejected, other.rejected),
            filtered: by(self.filtered, other.filtered),
            quarantined: by(self.quarantined, other.quarantined),
            late: by(self.late, other.late),
            read_bytes: by(self.read_bytes, other.read_bytes),
            lost_bytes: by(self.lost_bytes, other.lost_bytes),
            hole_bytes: by(self.hole_bytes, other.hole_bytes),
            parts: by(self.parts, other.parts),
            part_bytes: by(self.part_bytes, other.part_bytes),
            reuploads: by(self.reuploads, other.reuploads),
        }
    }
}
