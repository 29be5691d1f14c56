//! Gets each release into its lane's queue, again and again until a worker claims it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_fleet::Backoff;
use perflane_fleet::queue::{Queue, Ticket};
use perflane_fleet::records::Job;
use perflane_scheduler::{JobId, LaneName};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

const FIRST_REPEAT: Duration = Duration::from_secs(1);
const SLOWEST_REPEAT: Duration = Duration::from_secs(4);
/// After this long a release is withdrawn, and the scheduler decides afresh.
const PATIENCE: Duration = Duration::from_secs(20);
/// Lets workers unsubscribe first, or they would declare the queue again.
const DELETE_AFTER: Duration = Duration::from_secs(2);

/// What was wrong with the latest try to publish.
type Fault = watch::Sender<Option<String>>;

pub(super) struct Tickets {
    queue: Arc<dyn Queue>,
    out: HashMap<JobId, Out>,
    fault: Fault,
}

struct Out {
    ticket: Ticket,
    since: Instant,
    _publisher: AbortOnDropHandle<()>,
}

impl Tickets {
    pub(super) fn new(queue: Arc<dyn Queue>) -> Self {
        let (out, fault) = Default::default();
        Self { queue, out, fault }
    }

    /// Why the tickets that are out may not have arrived.
    pub(super) fn fault(&self) -> Option<String> {
        self.fault.borrow().clone().filter(|_| !self.out.is_empty())
    }

    /// Publishes in the background, so that a slow broker holds up nothing else.
    pub(super) fn track(&mut self, job: &Job) {
        let Some(ticket) = job.ticket() else {
            return self.forget(&job.id);
        };
        if self.out.get(&job.id).is_none_or(|out| out.ticket != ticket) {
            let publish = publish(
                Arc::clone(&self.queue),
                job.lane.clone(),
                ticket.clone(),
                self.fault.clone(),
            );
            let out = Out {
                ticket,
                since: Instant::now(),
                _publisher: AbortOnDropHandle::new(tokio::spawn(publish)),
            };
            self.out.insert(job.id.clone(), out);
        }
    }

    pub(super) fn forget(&mut self, job: &JobId) {
        self.out.remove(job);
    }

    pub(super) fn overdue(&self) -> impl Iterator<Item = &JobId> {
        let overdue = self
            .out
            .iter()
            .filter(|(_, o)| o.since.elapsed() > PATIENCE);
        overdue.map(|(job, _)| job)
    }

    pub(super) fn delete_queue(&self, lane: LaneName) {
        let queue = Arc::clone(&self.queue);
        tokio::spawn(async move {
            tokio::time::sleep(DELETE_AFTER).await;
            if let Err(error) = queue.delete(&lane).await {
                tracing::warn!("the queue of removed lane {lane} is left behind: {error}");
            }
        });
    }
}

async fn publish(queue: Arc<dyn Queue>, lane: LaneName, ticket: Ticket, fault: Fault) {
    let mut repeat = Backoff::new(FIRST_REPEAT, SLOWEST_REPEAT);
    let mut outage = None;
    loop {
        let published = queue.publish(&lane, &ticket).await;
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
