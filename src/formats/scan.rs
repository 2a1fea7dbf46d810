//! Searching short stretches of text eight bytes at a time.

/// A one in each byte.
pub(super) const EACH: u64 = u64::from_le_bytes([1; 8]);

/// The position of the first of `wanted`, or the length. Names are so short that a call to `memchr` would cost more.
#[inline(always)]
pub(super) fn first_of<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> usize {
    let mut start = 0;
    while let Some(&eight) = bytes[start..].first_chunk() {
        // Taking one from a zero byte sets its top bit. The borrow can only disturb later bytes.
        let zeros = |word: u64| word.wrapping_sub(EACH) & !word & (EACH << 7);
        let found =
            wanted.iter().fold(0, |found, &byte| found | zeros(u64::from_le_bytes(eight) ^ (EACH * u64::from(byte))));
        if found != 0 {
            return start + found.trailing_zeros() as usize / 8;
        }
        start += 8;
    }
    start + bytes[start..].iter().take_while(|byte| !wanted.contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_search() {
        let text = "é!-+\u{0}abc, -!\u{1}defghijklmnop ,qrs".as_bytes();
        for (start, end) in (0..text.len()).flat_map(|start| (start..=text.len()).map(move |end| (start, end))) {
            let bytes = &text[start..end];
            assert_eq!(first_of(bytes, *b" ,"), bytes.iter().take_while(|byte| !b" ,".contains(byte)).count());
        }
    }
}
