//! Searches for short fields, where a call to `memchr` or `memcmp` costs more than the search.

/// A bit for each byte of `class`, the first byte lowest. The loop compiles to vector
/// comparisons as long as `class` does not branch.
#[inline(always)]
fn mask(chunk: &[u8; 16], class: impl Fn(u8) -> bool) -> u32 {
    let mut flags = [0_u8; 16];
    for (flag, &byte) in flags.iter_mut().zip(chunk) {
        *flag = if class(byte) { 0xff } else { 0 };
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2, and the load reads the 16 bytes of `flags`.
    unsafe {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
        _mm_movemask_epi8(_mm_loadu_si128(flags.as_ptr().cast())) as u32
    }
    #[cfg(not(target_arch = "x86_64"))]
    gather(flags)
}

/// The top bit of each byte, without the instruction for it.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn gather(flags: [u8; 16]) -> u32 {
    let half = |word: u64| {
        ((word & 0x8080_8080_8080_8080).wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32
    };
    let flags = u128::from_le_bytes(flags);
    half(flags as u64) | half((flags >> 64) as u64) << 8
}

/// `text` and, if it is a part of `block`, all that follows it there.
#[inline(always)]
pub fn onward_from<'a>(text: &'a str, block: &'a [u8]) -> &'a [u8] {
    let at = text.as_ptr().addr().wrapping_sub(block.as_ptr().addr());
    block.get(at..).filter(|onward| onward.len() >= text.len()).unwrap_or(text.as_bytes())
}

/// The index of the first byte at or after `from` that is of `class`.
#[inline(always)]
pub fn find_by(bytes: &[u8], mut from: usize, class: impl Fn(u8) -> bool + Copy) -> Option<usize> {
    while let Some(chunk) = bytes.get(from..from + 16).and_then(<[u8]>::first_chunk) {
        match mask(chunk, class) {
            0 => from += 16,
            found => return Some(from + found.trailing_zeros() as usize),
        }
    }
    let Some(last) = bytes.last_chunk() else {
        return (from..bytes.len()).find(|&at| class(bytes[at]));
    };
    let found = mask(last, class) >> (from + 16 - bytes.len()).min(16);
    (found != 0).then(|| from + found.trailing_zeros() as usize)
}

/// The same for the end of a longer value. Its length decides a branch only every 32 bytes.
#[inline(always)]
pub fn find_far(bytes: &[u8], mut from: usize, class: impl Fn(u8) -> bool + Copy) -> Option<usize> {
    while let Some([low, high, ..]) = bytes.get(from..).map(|rest| rest.as_chunks().0) {
        match mask(low, class) | mask(high, class) << 16 {
            0 => from += 32,
            found => return Some(from + found.trailing_zeros() as usize),
        }
    }
    find_by(bytes, from, class)
}

#[inline(always)]
pub fn find(bytes: &[u8], from: usize, wanted: u8) -> Option<usize> {
    find_by(bytes, from, |byte| byte == wanted)
}

/// The first quote, backslash or control character: where the plain text of a string ends.
#[inline(always)]
pub fn find_special(bytes: &[u8], from: usize) -> Option<usize> {
    // Flipping that bit swaps the quote with the space, and keeps the controls below both.
    find_far(bytes, from, |byte| (byte ^ 2 <= b' ') | (byte == b'\\'))
}

/// The first quote that no backslash escapes.
pub fn find_closing_quote(bytes: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let at = find_special(bytes, from)?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        from = at + 1 + usize::from(bytes[at] == b'\\');
    }
}

/// The first space, tab or line feed.
#[inline(always)]
pub fn find_space(bytes: &[u8], from: usize) -> Option<usize> {
    find_by(bytes, from, |byte| (byte == b' ') | (byte == b'\t') | (byte == b'\n'))
}

/// The index of the first byte at or after `from` that is not of `class`, else the length.
#[inline(always)]
pub fn skip(bytes: &[u8], mut from: usize, class: impl Fn(&u8) -> bool) -> usize {
    while bytes.get(from).is_some_and(&class) {
        from += 1;
    }
    from
}

/// The index after the terminal colour codes, like `ESC[32m`, that start at `at`.
#[inline(always)]
pub fn skip_colours(bytes: &[u8], mut at: usize) -> usize {
    while let Some([0x1b, b'[', ..]) = bytes.get(at..) {
        let end = skip(bytes, at + 2, |byte| matches!(byte, b'0'..=b'9' | b';'));
        if bytes.get(end) != Some(&b'm') {
            break;
        }
        at = end + 1;
    }
    at
}

/// Text that is expected next, compared all at once when it is short.
#[derive(Clone, Debug, Default)]
pub struct Literal {
    bytes: Vec<u8>,
    head: [u8; 16],
    /// A bit for each byte of `head` that counts.
    head_bits: u32,
}

impl Literal {
    pub fn new(bytes: &[u8]) -> Self {
        let mut literal = Self::default();
        literal.set(bytes);
        literal
    }

    pub fn set(&mut self, bytes: &[u8]) {
        bytes.clone_into(&mut self.bytes);
        let length = bytes.len().min(16);
        self.head[..length].copy_from_slice(&bytes[..length]);
        self.head_bits = (1 << length) - 1;
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    pub fn is_at(&self, text: &[u8], at: usize) -> bool {
        let Some(head) = text.get(at..at + 16).and_then(<[u8]>::first_chunk::<16>) else {
            let rest = text.get(at..).unwrap_or_default();
            return rest.len() >= self.bytes.len()
                && rest.iter().zip(&self.bytes).all(|(a, b)| a == b);
        };
        let differences = std::array::from_fn(|index| head[index] ^ self.head[index]);
        !mask(&differences, |byte| byte == 0) & self.head_bits == 0
            && (self.bytes.len() <= 16 || text[at..].starts_with(&self.bytes))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portable_mask_has_a_bit_for_each_byte() {
        for bits in 0..1 << 16 {
            let flags = std::array::from_fn(|index| if bits >> index & 1 == 1 { 0xff } else { 0 });
            assert_eq!(gather(flags), bits);
        }
    }
}
