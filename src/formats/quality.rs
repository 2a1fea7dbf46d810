//! The words in which historians and gateways say whether a reading is good.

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
