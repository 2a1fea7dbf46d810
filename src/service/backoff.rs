use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
/// A program that comes back is noticed within this long.
const LONGEST: Duration = Duration::from_secs(10);
/// At the longest pause, about one line of the log in five minutes.
const FAILURES_A_LINE: u32 = 40;

/// Growing pauses between attempts at something that keeps failing.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn has_failed(&self) -> bool {
        self.failures > 0
    }

    /// Whether the failure about to be waited out should go in the log: the first, the cause once it has settled
    /// a few seconds later, and then a reminder.
    pub fn is_news(&self) -> bool {
        self.failures == 0 || self.failures % FAILURES_A_LINE == 5
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }

    /// Counts a failure.
    pub fn next_pause(&mut self) -> Duration {
        let pause = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        // Jitter keeps those who failed together from coming back together.
        pause.mul_f64(rand::random_range(0.5..1.0))
    }
}
