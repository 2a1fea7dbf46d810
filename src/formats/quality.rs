//! The words and codes in which historians and gateways say whether a reading is good.

/// OPC UA's codes from here up are uncertain or bad.
pub(super) const UNIFIED_UNCERTAIN: f64 = (1 << 30) as f64;

/// Whether a code of OPC DA is good.
pub(super) fn is_good_classic(code: f64) -> bool {
    code as u32 & 0xc0 == 0xc0
}

/// Judges one quality with no others to show its code. A 0 is bad, as in OPC DA and as a boolean.
pub(super) fn is_good(quality: &str) -> bool {
    match quality.parse::<f64>() {
        Ok(code) => code == 1.0 || code < UNIFIED_UNCERTAIN && is_good_classic(code),
        Err(_) => quality.is_empty() || quality.eq_ignore_ascii_case("true") || is_good_word(quality),
    }
}

fn starts_with_any(text: &str, words: &str) -> bool {
    words.split(' ').any(|word| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word)))
}

/// `Good`, or one of its kinds, such as `GoodLocalOverride`.
pub(super) fn is_good_word(text: &str) -> bool {
    starts_with_any(text, "good ok valid gut")
}

pub(super) fn is_bad_word(text: &str) -> bool {
    starts_with_any(text, "bad uncertain invalid questionable suspect missing stale schlecht")
}
