//! Taking a ticket when jobs are short.
//!
//! Subscribing to a quorum queue is a write to its log, and so is cancelling, which for a job of
//! milliseconds is most of the cost. So a worker first subscribes briefly to only the queues that
//! have just given it a job. This is fair to the other lanes, as the leader publishes a ticket only
//! when a worker is free for it.

use std::collections::HashMap;
use std::time::Duration;

use perflane_fleet::queue::{Delivery, Queue, QueueError};
use perflane_fleet::records::JobQueue;
use tokio::time::{Instant, timeout};

const RECENT: Duration = Duration::from_secs(1);
const RECENT_ONLY_FOR: Duration = Duration::from_millis(30);

/// When each queue last gave this worker a job.
#[derive(Default)]
pub(crate) struct RecentQueues(HashMap<JobQueue, Instant>);

impl RecentQueues {
    pub(crate) fn note(&mut self, queue: JobQueue, at: Instant) {
        self.0.insert(queue, at);
    }

    pub(crate) async fn take(
        &self,
        broker: &dyn Queue,
        queues: &[JobQueue],
    ) -> Result<Box<dyn Delivery>, QueueError> {
        let is_recent = |q: &&JobQueue| self.0.get(*q).is_some_and(|at| at.elapsed() < RECENT);
        let recent = queues.iter().filter(is_recent);
        let recent: Vec<_> = recent.map(JobQueue::name).collect();
        if (1..queues.len()).contains(&recent.len())
            && let Ok(taken) = timeout(RECENT_ONLY_FOR, broker.take(&recent)).await
        {
            return taken;
        }
        let all: Vec<_> = queues.iter().map(JobQueue::name).collect();
        broker.take(&all).await
    }
}
