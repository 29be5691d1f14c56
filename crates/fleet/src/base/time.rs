//! The wall clock.

use std::time::{SystemTime, UNIX_EPOCH};

use perflane_scheduler::Timestamp;

pub fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp(elapsed.unwrap_or_default().as_micros() as u64)
}
