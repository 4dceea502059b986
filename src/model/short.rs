//! Copies short values, where `memcpy` spends more on branching by length than on the copy.

use std::mem::MaybeUninit;

/// Up to this many bytes are copied with one fixed-size move, if both sides have that many.
pub const SHORT_BYTES: usize = 48;

/// Appends the first `length` bytes of `source`.
#[inline(always)]
pub fn append_from(out: &mut Vec<u8>, source: &[u8], length: usize) {
    let room = out.spare_capacity_mut().first_chunk_mut();
    match source.first_chunk::<SHORT_BYTES>().zip(room) {
        Some((padded, room)) if length <= SHORT_BYTES => {
            *room = padded.map(MaybeUninit::new);
            // SAFETY: `room` follows the old length, was just written, and has `length` bytes or more.
            unsafe { out.set_len(out.len() + length) };
        }
        _ => out.extend_from_slice(&source[..length]),
    }
}
