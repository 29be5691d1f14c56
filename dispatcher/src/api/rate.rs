//! A limit on how often something may happen.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);

/// Refills evenly. A whole minute's worth may be spent at once.
pub(super) struct Allowance {
    cost: Duration,
    /// When all that was spent will have been earned back.
    whole_at: Mutex<Instant>,
}

impl Allowance {
    pub(super) fn per_minute(count: u32) -> Self {
        Self {
            cost: MINUTE / count,
            whole_at: Mutex::new(Instant::now()),
        }
    }

    /// Spends one, or tells how long it takes until there is one.
    pub(super) fn spend(&self, now: Instant) -> Result<(), Duration> {
        let mut whole_at = self.whole_at.lock().unwrap_or_else(PoisonError::into_inner);
        let owed = whole_at.saturating_duration_since(now) + self.cost;
        if owed > MINUTE {
            return Err(owed - MINUTE);
        }
        *whole_at = now + owed;
        Ok(())
    }
}
