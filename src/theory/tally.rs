//! What many simulated runs add up to.

/// A batch gives up if this many runs locate nothing.
const HOPELESS_RUNS: u64 = 4;

/// Sums over runs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub runs: u64,
    /// Runs whose alarm came early.
    pub early: u64,
    /// An estimate of the same that is less noisy where it can be had: `1 − P(changed)` at each alarm.
    pub false_alarms: f64,
    /// Until the target crossed the threshold.
    pub located: Mean,
    /// Until any of the node's sensors did.
    pub raised: Mean,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mean {
    pub count: u64,
    sum: f64,
    squares: f64,
}

impl Mean {
    pub fn add(&mut self, steps: usize) {
        self.merge(Self { count: 1, sum: steps as f64, squares: (steps as f64).powi(2) });
    }

    fn merge(&mut self, other: Self) {
        (self.count, self.sum, self.squares) =
            (self.count + other.count, self.sum + other.sum, self.squares + other.squares);
    }

    pub fn value(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    pub fn standard_error(self) -> Option<f64> {
        let spread = self.squares / self.count as f64 - self.value()?.powi(2);
        (self.count > 1).then(|| (spread.max(0.0) / (self.count - 1) as f64).sqrt())
    }
}

impl Tally {
    pub fn merge(&mut self, other: Self) {
        self.runs += other.runs;
        self.early += other.early;
        self.false_alarms += other.false_alarms;
        self.located.merge(other.located);
        self.raised.merge(other.raised);
    }

    pub fn is_hopeless(&self) -> bool {
        self.runs >= HOPELESS_RUNS && self.located.count + self.early == 0
    }
}
