//! Queues within one process. They need not outlive it: the leader publishes again.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use perflane_scheduler::LaneName;
use tokio::sync::watch;

use super::{Delivery, Queue, QueueError, Ticket};

type Message = (LaneName, Ticket);

#[derive(Clone, Default)]
pub struct EmbeddedQueue {
    waiting: Arc<watch::Sender<VecDeque<Message>>>,
}

#[async_trait]
impl Queue for EmbeddedQueue {
    async fn publish(&self, lane: &LaneName, ticket: &Ticket) -> Result<(), QueueError> {
        let message = (lane.clone(), ticket.clone());
        self.waiting.send_modify(|all| all.push_back(message));
        Ok(())
    }

    async fn take(&self, lanes: &[LaneName]) -> Result<Box<dyn Delivery>, QueueError> {
        let mut published = self.waiting.subscribe();
        loop {
            let mut taken = None;
            self.waiting.send_if_modified(|all| {
                let first = all.iter().position(|(lane, _)| lanes.contains(lane));
                taken = first.and_then(|at| all.remove(at));
                // One message fewer is no reason to wake the other takers.
                false
            });
            if let Some(message) = taken {
                return Ok(Box::new(Unacknowledged {
                    message,
                    return_to: Some(self.clone()),
                }));
            }
            // `self` holds the sender, so this cannot fail.
            let _ = published.changed().await;
        }
    }

    async fn delete(&self, lane: &LaneName) -> Result<(), QueueError> {
        self.waiting
            .send_modify(|all| all.retain(|(other, _)| other != lane));
        Ok(())
    }
}

struct Unacknowledged {
    message: Message,
    return_to: Option<EmbeddedQueue>,
}

impl Delivery for Unacknowledged {
    fn ticket(&self) -> &Ticket {
        &self.message.1
    }

    fn acknowledge(mut self: Box<Self>) {
        self.return_to = None;
    }
}

impl Drop for Unacknowledged {
    fn drop(&mut self) {
        if let Some(queue) = &self.return_to {
            let message = self.message.clone();
            queue.waiting.send_modify(|all| all.push_front(message));
        }
    }
}
