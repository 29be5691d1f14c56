//! Retrying while a server is unreachable.

use std::time::Duration;

use crate::base::Error;

/// Pauses that double up to a limit. They are jittered, so that processes do not all reconnect at
/// the same moment.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
    limit: Duration,
}

impl Backoff {
    pub fn new(first: Duration, limit: Duration) -> Self {
        Self { next: first, limit }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next.mul_f64(rand::random_range(0.75..=1.0));
        self.next = (self.next * 2).min(self.limit);
        pause
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(50), Duration::from_secs(1))
    }
}

/// Repeats `attempt` while it fails with a store error. Other errors are returned, as a retry would
/// not fix them.
pub async fn retry_store<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut backoff = None;
    loop {
        match attempt().await {
            Err(Error::Store(error)) => {
                let backoff = backoff.get_or_insert_with(|| {
                    tracing::warn!("{error}; trying again until it answers");
                    Backoff::default()
                });
                backoff.pause().await;
            }
            outcome => return outcome,
        }
    }
}
