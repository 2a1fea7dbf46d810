//! Users' labels, as Prometheus and Alertmanager take them.

use crate::network::Labels;

/// A name that is taken gets `exported_` before it, as in Prometheus. Names that are valid as they are go first.
pub fn with_users(mut labels: Labels, users: &Labels) -> Labels {
    let mut users: Vec<_> = users.iter().filter(|(_, value)| !value.is_empty()).collect();
    users.sort_by_cached_key(|&(name, _)| valid_name(name) != *name);
    for (name, value) in users {
        let name = valid_name(name);
        let name = if labels.contains_key(&name) { format!("exported_{name}") } else { name };
        labels.entry(name).or_insert_with(|| value.clone());
    }
    labels
}

/// Every version of either takes `[a-zA-Z_][a-zA-Z0-9_]*`.
fn valid_name(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    match name {
        "__name__" => "metric".into(),
        _ if plain.starts_with(|c: char| !c.is_ascii_digit()) => plain,
        _ => format!("_{plain}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(pairs: &[(&str, &str)]) -> Labels {
        pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn users_names_are_made_valid_and_displace_nothing() {
        let users =
            [("kind", "Pod"), ("__name__", "up"), ("a.b", "1"), ("a_b", "2"), ("5°", "3"), ("", "4"), ("e", "")];
        let expected = [
            ("kind", "change"),
            ("exported_kind", "Pod"),
            ("metric", "up"),
            ("exported_a_b", "1"),
            ("a_b", "2"),
            ("_5_", "3"),
            ("_", "4"),
        ];
        assert_eq!(with_users(labels(&[("kind", "change")]), &labels(&users)), labels(&expected));
    }
}
