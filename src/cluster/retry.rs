//! The one policy for trying again.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Pauses that double, until a deadline.
pub struct Backoff {
    pause: Duration,
    deadline: Instant,
}

impl Backoff {
    pub fn new(patience: Duration) -> Self {
        Self { pause: FIRST_PAUSE, deadline: Instant::now() + patience }
    }

    /// Pauses, and says whether there is time for another try.
    pub async fn wait(&mut self) -> bool {
        self.wait_at_least(Duration::ZERO).await
    }

    pub(super) async fn wait_at_least(&mut self, asked: Duration) -> bool {
        // Calls that failed together should not come back together.
        let jitter = self.pause.mul_f64(f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0);
        let until = Instant::now() + asked.max(self.pause) + jitter;
        if until > self.deadline {
            return false;
        }
        tokio::time::sleep_until(until).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn tries_often_at_first_and_never_past_the_deadline() {
        let (start, mut backoff, mut tries) = (Instant::now(), Backoff::new(Duration::from_secs(10)), 0);
        while backoff.wait().await {
            tries += 1;
        }
        assert!((8..=12).contains(&tries), "{tries}");
        assert!(start.elapsed() <= Duration::from_secs(10));
    }

    #[tokio::test(start_paused = true)]
    async fn waits_as_long_as_the_server_asks() {
        let (start, mut backoff) = (Instant::now(), Backoff::new(Duration::from_secs(10)));
        assert!(backoff.wait_at_least(Duration::from_secs(3)).await);
        assert!(start.elapsed() >= Duration::from_secs(3));
        assert!(!backoff.wait_at_least(Duration::from_secs(8)).await);
    }
}
