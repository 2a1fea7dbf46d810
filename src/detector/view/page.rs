use serde::{Deserialize, Serialize};

/// Small networks fit on one page, and a large one's page is still quick to send.
const DEFAULT_LIMIT: usize = 1000;

/// Which part of a long list to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Page {
    pub offset: usize,
    pub limit: usize,
    /// Only names that contain this, in either case.
    pub search: String,
    /// After a name that is exactly the search. Otherwise in the order in which they were declared or discovered.
    pub suspects_first: bool,
}

impl Default for Page {
    fn default() -> Self {
        Self { offset: 0, limit: DEFAULT_LIMIT, search: String::new(), suspects_first: false }
    }
}

/// One page of ids, out of `total` that fit the search.
pub(super) struct Selection<I> {
    pub ids: Vec<I>,
    pub total: usize,
}

impl Page {
    /// Everything.
    pub const ALL: Self = Self { offset: 0, limit: usize::MAX, search: String::new(), suspects_first: false };

    pub(super) fn select<'a, I: Copy + Ord>(
        &self,
        ids: impl Iterator<Item = I>,
        name: impl Fn(I) -> &'a str,
        suspicion: impl Fn(I) -> f64,
    ) -> Selection<I> {
        let search = self.search.to_lowercase();
        let mut ids: Vec<_> =
            ids.filter(|&id| search.is_empty() || name(id).to_lowercase().contains(&search)).collect();
        let total = ids.len();
        if self.suspects_first {
            ids = most_suspect(ids, self.end(), |id| if name(id) == self.search { f64::MAX } else { suspicion(id) });
        }
        Selection { ids: ids.into_iter().take(self.end()).skip(self.offset).collect(), total }
    }

    /// The offset of the next page of a list this long.
    pub(super) fn next(&self, total: usize) -> Option<usize> {
        Some(self.end()).filter(|&end| end < total)
    }

    fn end(&self) -> usize {
        self.offset.saturating_add(self.limit)
    }
}

/// The first `count` by falling suspicion, without sorting the rest.
pub(super) fn most_suspect<I: Copy + Ord>(
    ids: impl IntoIterator<Item = I>,
    count: usize,
    suspicion: impl Fn(I) -> f64,
) -> Vec<I> {
    let mut ranked: Vec<_> = ids.into_iter().map(|id| (suspicion(id), id)).collect();
    let order = |a: &(f64, I), b: &(f64, I)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if count < ranked.len() {
        ranked.select_nth_unstable_by(count, order);
        ranked.truncate(count);
    }
    ranked.sort_unstable_by(order);
    ranked.into_iter().map(|(_, id)| id).collect()
}
