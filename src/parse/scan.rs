//! Searches for short fields, where a call to `memchr` or `memcmp` costs more than the search.

const ONES: u64 = u64::from_ne_bytes([0x01; 8]);
const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; 8]);

/// Flags the bytes of `word` that are below `limit`. Only the lowest flag is exact.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH_BITS
}

#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

#[inline(always)]
fn first_flagged(bytes: &[u8], mut at: usize, flags: impl Fn(u64) -> u64) -> Option<usize> {
    while let Some(word) = bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        match flags(u64::from_le_bytes(*word)) {
            0 => at += 8,
            found => return Some(at + found.trailing_zeros() as usize / 8),
        }
    }
    (at..bytes.len()).find(|&at| flags(bytes[at].into()) & 0x80 != 0)
}

/// The index of the first `byte` at or after `from`.
#[inline(always)]
pub fn find(bytes: &[u8], from: usize, byte: u8) -> Option<usize> {
    first_flagged(bytes, from, |word| equal(word, byte))
}

/// The first quote, backslash or control character: where the plain text of a string ends.
#[inline(always)]
pub fn find_special(bytes: &[u8], from: usize) -> Option<usize> {
    first_flagged(bytes, from, |word| equal(word, b'"') | equal(word, b'\\') | below(word, b' '))
}

/// The first space, tab or line feed.
#[inline(always)]
pub fn find_space(bytes: &[u8], from: usize) -> Option<usize> {
    first_flagged(bytes, from, |word| equal(word, b' ') | equal(word, b'\t') | equal(word, b'\n'))
}

/// The index of the first byte at or after `from` that is not of `class`, else the length.
#[inline(always)]
pub fn skip(bytes: &[u8], mut from: usize, class: impl Fn(&u8) -> bool) -> usize {
    while bytes.get(from).is_some_and(&class) {
        from += 1;
    }
    from
}

/// Text that is expected next, compared as one number when it is short.
#[derive(Clone, Debug, Default)]
pub struct Literal {
    bytes: Vec<u8>,
    head: u128,
    mask: u128,
}

impl Literal {
    pub fn new(bytes: &[u8]) -> Self {
        let mut literal = Self::default();
        literal.set(bytes);
        literal
    }

    pub fn set(&mut self, bytes: &[u8]) {
        bytes.clone_into(&mut self.bytes);
        let head = bytes.iter().take(16).rev();
        (self.head, self.mask) = head
            .fold((0, 0), |(head, mask), &byte| (head << 8 | u128::from(byte), mask << 8 | 0xff));
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    pub fn is_at(&self, text: &[u8], at: usize) -> bool {
        let rest = text.get(at..).unwrap_or_default();
        match rest.first_chunk() {
            Some(head) => {
                u128::from_le_bytes(*head) & self.mask == self.head
                    && (self.bytes.len() <= 16 || rest.starts_with(&self.bytes))
            }
            None => {
                rest.len() >= self.bytes.len() && rest.iter().zip(&self.bytes).all(|(a, b)| a == b)
            }
        }
    }
}

/// The start of a value, fit for a message.
pub fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(48);
    format!(
        "`{}{}`",
        crate::model::printable(&text[..end]),
        if end < text.len() { "..." } else { "" }
    )
}
