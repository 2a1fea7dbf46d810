//! A series's labels as one sensor's name, which [`Naming::Prometheus`](crate::observation::Naming) reads back.

use crate::network::{MAX_NAME_BYTES, check_longer_name, check_name};

/// A series's metric and its name, from its labels' keys and values in turn.
pub fn spell_name<'a, 'n>(words: &mut [&'a [u8]], name: &'n mut Vec<u8>) -> Result<(&'a str, &'n str), String> {
    let not_text = |_| "a series has a label that is not UTF-8".to_owned();
    let length: usize = words.iter().map(|word| word.len()).sum();
    let (labels, []) = words.as_chunks_mut::<2>() else { return Err("a label has no value".into()) };
    let value_of = |wanted: &[u8]| labels.iter().find(|[key, _]| *key == wanted).map_or(&[][..], |[_, value]| value);
    let (metric, instance) = (value_of(b"__name__"), value_of(b"instance"));
    // Before anything is compared or copied: one long symbol can stand in every label.
    let metric_text = str::from_utf8(&metric[..metric.len().min(MAX_NAME_BYTES)]).map_err(not_text)?;
    if metric.is_empty() {
        return Err("a series has no __name__ label".into());
    }
    check_longer_name(metric_text, length - metric_text.len())?;
    // Senders sort them, so the first bytes nearly always settle it.
    if !labels.is_sorted_by(|[a, _], [b, _]| a.first() < b.first() || a <= b) {
        labels.sort_unstable_by_key(|[key, _]| *key);
    }

    // Escapes are rare, and counting the punctuation once is cheaper than searching each part.
    let punctuation = join(metric, instance, labels, name, |name, text, _| name.extend_from_slice(text));
    let found: u16 = name.iter().map(|byte| u16::from(matches!(byte, b'{' | b'=' | b'"' | b'\\'))).sum();
    if usize::from(found) != punctuation || metric.contains(&b'/') {
        join(metric, instance, labels, name, |name, text, special| {
            for &byte in text {
                name.extend((byte == b'\\' || special.contains(&byte)).then_some(b'\\'));
                name.push(byte);
            }
        });
    }
    let name = str::from_utf8(name).map_err(not_text)?;
    check_name(name).map(|()| (metric_text, name))
}

/// `put` adds a part, given the bytes that would end it. Returns how many of `{`, `=` and `"` were added between parts.
#[inline]
fn join(
    metric: &[u8],
    instance: &[u8],
    labels: &[[&[u8]; 2]],
    name: &mut Vec<u8>,
    put: impl Fn(&mut Vec<u8>, &[u8], &[u8]),
) -> usize {
    name.clear();
    if !instance.is_empty() {
        put(name, instance, b"{");
        name.push(b'/');
    }
    put(name, metric, b"{/");
    let mut count = 0;
    // To Prometheus, an empty label is no label.
    for [key, value] in
        labels.iter().filter(|[key, value]| *key != b"__name__" && *key != b"instance" && !value.is_empty())
    {
        name.push(if count == 0 { b'{' } else { b',' });
        put(name, key, b"=");
        name.extend_from_slice(b"=\"");
        put(name, value, b"\"");
        name.push(b'"');
        count += 1;
    }
    name.extend((count > 0).then_some(b'}'));
    3 * count + usize::from(count > 0)
}
