//! Publishes the ticket of each released job, and repeats that until a worker claims it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_fleet::Backoff;
use perflane_fleet::queue::{Queue, Ticket};
use perflane_fleet::records::Job;
use perflane_scheduler::{JobId, LaneName};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::mirror::Mirror;

const FIRST_REPEAT: Duration = Duration::from_secs(1);
const SLOWEST_REPEAT: Duration = Duration::from_secs(4);
/// After this long a release is withdrawn, and the scheduler decides afresh.
const WITHDRAW_AFTER: Duration = Duration::from_secs(20);
/// Lets workers unsubscribe first, or they would declare the queue again.
const DELETE_AFTER: Duration = Duration::from_secs(2);

/// What was wrong with the latest try to publish.
type Fault = watch::Sender<Option<String>>;

pub(super) struct Tickets {
    queue: Arc<dyn Queue>,
    outstanding: HashMap<JobId, Outstanding>,
    fault: Fault,
}

struct Outstanding {
    ticket: Ticket,
    since: Instant,
    _publisher: AbortOnDropHandle<()>,
}

impl Tickets {
    pub(super) fn new(queue: Arc<dyn Queue>) -> Self {
        let (outstanding, fault) = Default::default();
        Self {
            queue,
            outstanding,
            fault,
        }
    }

    /// Why the outstanding tickets may not have arrived.
    pub(super) fn fault(&self) -> Option<String> {
        self.fault
            .borrow()
            .clone()
            .filter(|_| !self.outstanding.is_empty())
    }

    /// Publishes in the background, so that a slow broker holds up nothing else.
    pub(super) fn track(&mut self, job: &Job, mirror: &Mirror) {
        let released = job.ticket().and_then(|t| Some((t, mirror.queue_of(job)?)));
        let Some((ticket, queue)) = released else {
            return self.forget(&job.id);
        };
        if self
            .outstanding
            .get(&job.id)
            .is_none_or(|outstanding| outstanding.ticket != ticket)
        {
            let publish = publish(
                Arc::clone(&self.queue),
                queue.name(),
                ticket.clone(),
                self.fault.clone(),
            );
            let outstanding = Outstanding {
                ticket,
                since: Instant::now(),
                _publisher: AbortOnDropHandle::new(tokio::spawn(publish)),
            };
            self.outstanding.insert(job.id.clone(), outstanding);
        }
    }

    pub(super) fn forget(&mut self, job: &JobId) {
        self.outstanding.remove(job);
    }

    pub(super) fn overdue(&self) -> impl Iterator<Item = &JobId> {
        let overdue = self
            .outstanding
            .iter()
            .filter(|(_, o)| o.since.elapsed() > WITHDRAW_AFTER);
        overdue.map(|(job, _)| job)
    }

    pub(super) fn delete_queue(&self, name: LaneName) {
        let queue = Arc::clone(&self.queue);
        tokio::spawn(async move {
            tokio::time::sleep(DELETE_AFTER).await;
            if let Err(error) = queue.delete(&name).await {
                tracing::warn!("queue {name} of a removed lane is left behind: {error}");
            }
        });
    }
}

async fn publish(queue: Arc<dyn Queue>, name: LaneName, ticket: Ticket, fault: Fault) {
    let mut repeat = Backoff::new(FIRST_REPEAT, SLOWEST_REPEAT);
    let mut outage = None;
    loop {
        let published = queue.publish(&name, &ticket).await;
        fault.send_replace(published.as_ref().err().map(ToString::to_string));
        match published {
            Ok(()) => repeat.pause().await,
            Err(error) => {
                let retry = outage.get_or_insert_with(|| {
                    tracing::warn!("job {} waits: {error}", ticket.job);
                    Backoff::default()
                });
                retry.pause().await;
            }
        }
    }
}
