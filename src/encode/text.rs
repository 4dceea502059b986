//! Records as they were written.

use super::{Definition, lines};

pub const DEFINITION: Definition = Definition {
    extension: ".log",
    compresses_inside: false,
    open: |encoding, _, _, out| lines::open(encoding, None, out),
    count_rows: lines::count,
};
