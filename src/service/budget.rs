use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A bound on the bytes that waiting work may hold.
#[derive(Debug)]
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
}

/// Bytes taken from a budget, until it is dropped.
#[derive(Debug)]
pub struct Lease {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn lease(self: &Arc<Self>) -> Lease {
        Lease { budget: self.clone(), bytes: 0 }
    }
}

impl Lease {
    /// False if that would overdraw the budget. A sole user always gets more, so that no size is refused for ever.
    #[must_use]
    pub fn grow(&mut self, bytes: usize) -> bool {
        let fits = |used: usize| (used + bytes <= self.budget.limit || used == self.bytes).then_some(used + bytes);
        let granted = self.budget.used.fetch_update(Relaxed, Relaxed, fits).is_ok();
        if granted {
            self.bytes += bytes;
        }
        granted
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_past_the_limit_unless_alone() {
        let budget = Budget::new(10);
        let (mut first, mut second) = (budget.lease(), budget.lease());
        assert!(first.grow(25));
        assert!(!second.grow(1));
        drop(first);
        assert!(second.grow(6));
        assert!(budget.lease().grow(4));
        assert!(!budget.lease().grow(5));
    }
}
