//! Taking a ticket when jobs are short.
//!
//! Subscribing to a quorum queue is a write to its log, and so is cancelling, which for a job of
//! milliseconds is most of the cost. So a worker first listens, for a moment, only to the lanes
//! that have just given it a job. Lanes lose no turn by it: a ticket exists only for a free worker.

use std::collections::HashMap;
use std::time::Duration;

use perflane_fleet::queue::{Delivery, Queue, QueueError};
use perflane_scheduler::LaneName;
use tokio::time::{Instant, timeout};

const RECENT: Duration = Duration::from_secs(1);
const MOMENT: Duration = Duration::from_millis(30);

/// When each lane last gave this worker a job.
#[derive(Default)]
pub(crate) struct RecentLanes(HashMap<LaneName, Instant>);

impl RecentLanes {
    pub(crate) fn note(&mut self, lane: &LaneName) {
        self.0.insert(lane.clone(), Instant::now());
    }

    pub(crate) async fn take(
        &self,
        queue: &dyn Queue,
        lanes: &[LaneName],
    ) -> Result<Box<dyn Delivery>, QueueError> {
        let is_recent =
            |lane: &&LaneName| self.0.get(*lane).is_some_and(|at| at.elapsed() < RECENT);
        let recent: Vec<_> = lanes.iter().filter(is_recent).cloned().collect();
        if (1..lanes.len()).contains(&recent.len())
            && let Ok(taken) = timeout(MOMENT, queue.take(&recent)).await
        {
            return taken;
        }
        queue.take(lanes).await
    }
}
