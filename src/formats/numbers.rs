//! Whole numbers, switches and numeric times, read exactly.

use super::scan::EACH;
use crate::observation::Time;

pub(super) const SECOND: i64 = 1_000_000_000;

/// Seconds, in 2001. A smaller number is more likely a duration or a count than a clock's time.
pub(super) const EARLIEST_CLOCK: f64 = 1e9;

/// The units that times since 1970 come in, with their nanoseconds.
pub(super) const EPOCH_UNITS: [(&str, i64); 4] =
    [("seconds", SECOND), ("milliseconds", 1_000_000), ("microseconds", 1_000), ("nanoseconds", 1)];

/// The coarsest unit in which `count` is a time before the year 2262.
pub(super) fn epoch_unit(count: f64) -> Option<(&'static str, i64)> {
    EPOCH_UNITS.into_iter().find(|&(_, nanos)| count.abs() * (nanos as f64) < i64::MAX as f64)
}

/// The value of the digits that `bytes` starts with, `None` if it overflows, and how many they are.
#[inline(always)]
pub(super) fn leading_digits(bytes: &[u8]) -> (Option<u64>, usize) {
    let (mut value, mut count) = (0, 0);
    while let Some(eight) = bytes[count..].first_chunk().filter(|_| count < 16).and_then(eight_digits) {
        value = value * 100_000_000 + eight;
        count += 8;
    }
    let mut value = Some(value);
    while let Some(digit) = bytes.get(count).filter(|byte| byte.is_ascii_digit()) {
        value = value.and_then(|value: u64| value.checked_mul(10)?.checked_add(u64::from(digit - b'0')));
        count += 1;
    }
    (value, count)
}

/// Joins neighbouring digits into twos, fours and then one eight, within a register.
#[inline]
fn eight_digits(bytes: &[u8; 8]) -> Option<u64> {
    let ones = u64::from_le_bytes(*bytes) ^ (EACH * b'0' as u64);
    if (ones | ones.wrapping_add(EACH * 6)) & (EACH * 0xf0) != 0 {
        return None;
    }
    let twos = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff) * 10_000 + (fours >> 32))
}

/// The time that is the decimal number `text` of units after 1970, to the nanosecond.
pub(super) fn decimal_time(text: &str, unit_nanos: i64) -> Option<Time> {
    /// Enough to tell the nanoseconds of a day apart.
    const FRACTION_DIGITS: usize = 15;
    const POWERS_OF_TEN: [f64; FRACTION_DIGITS + 1] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (whole, count) = leading_digits(unsigned);
    let part = match &unsigned[count..] {
        [] if count > 0 => 0,
        [b'.', fraction @ ..] if count > 0 && fraction.iter().all(u8::is_ascii_digit) => {
            let (numerator, digits) = leading_digits(&fraction[..fraction.len().min(FRACTION_DIGITS)]);
            // `round` would be a call to the C library.
            (numerator? as f64 * unit_nanos as f64 / POWERS_OF_TEN[digits] + 0.5) as i64
        }
        _ => {
            let count: f64 = fast_float2::parse(text).ok()?;
            return Time::from_seconds(count / (SECOND as f64 / unit_nanos as f64));
        }
    };
    let nanos = i64::try_from(whole?).ok()?.checked_mul(unit_nanos)?.checked_add(part)?;
    Some(Time(if unsigned.len() < text.len() { -nanos } else { nanos }))
}

/// A word that stands for 1 or 0.
pub(super) fn switch(text: &str) -> Option<f64> {
    let words = [("on", 1.0), ("off", 0.0), ("true", 1.0), ("false", 0.0)];
    words.into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word)).map(|(_, value)| value)
}

/// A word for one of the two states of a machine, a valve or a lock, as 1 or 0.
pub(super) fn state(text: &str) -> Option<f64> {
    const ONE: &str = "running run started open opened yes up active enabled lock locked";
    const ZERO: &str = "stopped stop idle standby closed close no down inactive disabled unlock unlocked";
    let is_among = |words: &str| words.split(' ').any(|word| text.eq_ignore_ascii_case(word));
    switch(text).or_else(|| is_among(ONE).then_some(1.0)).or_else(|| is_among(ZERO).then_some(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_agree_with_the_standard_library() {
        let digits = "1844674407370955161598";
        for end in 1..=digits.len() {
            for tail in ["", ":1234567", "/1234567", " 1", "é1234567"] {
                let text = format!("{}{tail}", &digits[..end]);
                assert_eq!(leading_digits(text.as_bytes()), (digits[..end].parse().ok(), end), "{text}");
            }
        }
    }

    #[test]
    fn decimal_times_are_exact() {
        assert_eq!(decimal_time("1767225600.123456789", SECOND), Some(Time(1_767_225_600_123_456_789)));
        assert_eq!(decimal_time("1767225600123.5", 1_000_000), Some(Time(1_767_225_600_123_500_000)));
        assert_eq!(decimal_time("-0.30000000000000004", SECOND), Some(Time(-300_000_000)));
        assert_eq!(decimal_time("1.7672256e9", SECOND), Some(Time(1_767_225_600 * SECOND)));
        for bad in ["", "-", "1767225600000", "NaN", "1.2.3"] {
            assert_eq!(decimal_time(bad, SECOND), None, "{bad}");
        }
    }
}
