//! Delivery of released jobs to idle workers, one queue per lane.
//!
//! A queue may lose, repeat or delay a ticket. The job's record decides whether a ticket is valid.

#[cfg(test)]
mod contract;
mod embedded;
mod rabbitmq;

use std::time::Duration;

use async_trait::async_trait;
use perflane_scheduler::{JobId, LaneName};
use serde::{Deserialize, Serialize};

pub use self::embedded::EmbeddedQueue;
pub use self::rabbitmq::{QueueState, RabbitQueue};
use crate::base::Token;

/// A reference to a stored job. It is valid while the job has the same release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub job: JobId,
    pub release: Token,
}

#[derive(Debug, thiserror::Error)]
pub enum QueueError {
    #[error("{url} is not an AMQP URL: {cause}")]
    BadUrl { url: String, cause: String },
    #[error("cannot use RabbitMQ at {url}: {fault}")]
    Broker { url: String, fault: BrokerFault },
}

#[derive(Debug, thiserror::Error)]
pub enum BrokerFault {
    #[error(transparent)]
    Protocol(#[from] lapin::Error),
    #[error("no answer within {0:?}")]
    Silent(Duration),
    #[error("it did not keep a message for queue {0}")]
    Refused(String),
    #[error("it ended the subscription")]
    Unsubscribed,
}

#[async_trait]
pub trait Queue: Send + Sync {
    /// Returns once the ticket is safely in the lane's queue.
    async fn publish(&self, lane: &LaneName, ticket: &Ticket) -> Result<(), QueueError>;

    /// Like [`Queue::publish`]. The worker may also get `record`, the job's as it is stored, which
    /// saves it a read.
    async fn publish_with(
        &self,
        lane: &LaneName,
        ticket: &Ticket,
        _record: &str,
    ) -> Result<(), QueueError> {
        self.publish(lane, ticket).await
    }

    /// Waits for one ticket from `lanes`. The busy worker then holds no ticket that another could
    /// take. Dropping the future ends the subscription too.
    async fn take(&self, lanes: &[LaneName]) -> Result<Box<dyn Delivery>, QueueError>;

    /// Deletes a lane's queue with all that it holds.
    async fn delete(&self, lane: &LaneName) -> Result<(), QueueError>;
}

/// A delivered ticket. If it is dropped without an acknowledgement, it goes back to its queue.
pub trait Delivery: Send + Sync {
    fn ticket(&self) -> &Ticket;

    /// What was published with the ticket.
    fn record(&self) -> Option<&str> {
        None
    }

    /// Does not wait, as a lost acknowledgement only redelivers a ticket that is no longer valid.
    fn acknowledge(self: Box<Self>);
}
