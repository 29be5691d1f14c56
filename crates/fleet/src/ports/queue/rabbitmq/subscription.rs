//! A worker's consumers, which are kept through a short job.
//!
//! Subscribing to a quorum queue is a write to its log, and so is cancelling. For a job of
//! milliseconds that would be most of the cost. So for the first moments of a job its ticket stays
//! unacknowledged, which keeps that queue from delivering another. A ticket that another queue
//! delivers meanwhile is returned at once, and only that queue's consumer is cancelled.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::future::{select_all, try_join_all};
use lapin::options::BasicRejectOptions;
use lapin::types::FieldTable;
use lapin::{Acker, Channel, Consumer};
use tokio::sync::oneshot;

use super::{Message, Session, with_timeout};
use crate::ports::queue::{BrokerFault, Delivery, Ticket};

const KEEP_FOR: Duration = Duration::from_millis(500);
const REPLY_SUCCESS: u16 = 200;

/// Dropping it closes its channel, which returns all unacknowledged messages to their queues.
pub(super) struct Subscription {
    queues: Vec<String>,
    consumers: Vec<Consumer>,
    channel: Channel,
    session: Arc<Session>,
}

/// Asks the task that keeps a subscription to hand it over.
type Request = oneshot::Sender<oneshot::Sender<Subscription>>;

type Offer = (Vec<String>, Request);

/// The subscriptions whose workers have just taken a job, with their queues.
#[derive(Clone, Default)]
pub(super) struct Kept(Arc<Mutex<Vec<Offer>>>);

impl Kept {
    fn add(&self, queues: Vec<String>, request: Request) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.retain(|(_, request)| !request.is_closed());
        kept.push((queues, request));
    }

    pub(super) async fn reclaim(&self, queues: &[String]) -> Option<Subscription> {
        let (_, request) = {
            let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let fits = |(own, request): &Offer| own == queues && !request.is_closed();
            let place = kept.iter().position(fits)?;
            kept.remove(place)
        };
        let (reply, subscription) = oneshot::channel();
        request.send(reply).ok()?;
        subscription.await.ok()
    }
}

impl Subscription {
    /// Goes on with `kept` if that is on this session, and adds the consumers that it lacks.
    pub(super) async fn open(
        session: Arc<Session>,
        queues: Vec<String>,
        kept: Option<Self>,
    ) -> Result<Self, BrokerFault> {
        let mut own = match kept.filter(|kept| Arc::ptr_eq(&kept.session, &session)) {
            Some(kept) => kept,
            None => {
                for queue in &queues {
                    session.declare(queue).await?;
                }
                let channel = session.connection.create_channel().await?;
                channel.basic_qos(1, Default::default()).await?;
                Self {
                    queues,
                    consumers: Vec::new(),
                    channel,
                    session,
                }
            }
        };
        let lacks = |queue: &&String| own.consumers.iter().all(|c| c.queue().as_str() != *queue);
        let added = try_join_all(own.queues.iter().filter(lacks).map(|queue| {
            // The broker makes up the tag, so that a new consumer never gets a cancelled one's.
            let (name, tag) = (queue.as_str().into(), "".into());
            own.channel
                .basic_consume(name, tag, Default::default(), FieldTable::default())
        }));
        let added = added.await?;
        own.consumers.extend(added);
        Ok(own)
    }

    /// The next message, and the place of the consumer that got it.
    async fn next(&mut self) -> Result<(lapin::message::Delivery, usize), BrokerFault> {
        let (message, place, _) = select_all(self.consumers.iter_mut().map(StreamExt::next)).await;
        Ok((message.ok_or(BrokerFault::Unsubscribed)??, place))
    }

    pub(super) async fn deliver(mut self, kept: &Kept) -> Result<Box<dyn Delivery>, BrokerFault> {
        let (message, acker) = loop {
            let (message, _) = self.next().await?;
            match serde_json::from_slice(&message.data) {
                Ok(read) => break (read, message.acker),
                Err(error) => {
                    tracing::warn!("dropping a message that is not a ticket: {error}");
                    message.acker.ack(Default::default()).await?;
                }
            }
        };
        let ((acknowledged, verdict), (request, wanted)) = (oneshot::channel(), oneshot::channel());
        let delivery = Unacknowledged {
            message,
            acknowledged,
            offer: (kept.clone(), self.queues.clone(), request),
        };
        tokio::spawn(async move {
            if let Err(fault) = with_timeout(self.keep(acker, verdict, wanted)).await {
                tracing::debug!("a subscription did not end in order: {fault}");
            }
        });
        Ok(Box::new(delivery))
    }

    /// Hands the subscription to the next `take` if that comes soon, and otherwise ends it.
    async fn keep(
        mut self,
        acker: Acker,
        verdict: oneshot::Receiver<()>,
        wanted: oneshot::Receiver<oneshot::Sender<Self>>,
    ) -> Result<(), BrokerFault> {
        let mut wanted = std::pin::pin!(tokio::time::timeout(KEEP_FOR, wanted));
        let taker = loop {
            tokio::select! {
                biased;
                taker = &mut wanted => break taker.ok().and_then(Result::ok),
                next = self.next() => {
                    let (message, place) = next?;
                    let tag = self.consumers.swap_remove(place).tag();
                    self.channel.basic_cancel(tag, Default::default()).await?;
                    message.acker.reject(BasicRejectOptions { requeue: true }).await?;
                }
            }
        };
        if taker.is_none() {
            // Cancels before it acknowledges, or the broker would deliver the next message.
            let cancel = |c: &Consumer| self.channel.basic_cancel(c.tag(), Default::default());
            try_join_all(self.consumers.iter().map(cancel)).await?;
        }
        if verdict.await.is_ok() {
            acker.ack(Default::default()).await?;
        }
        match taker {
            Some(taker) => drop(taker.send(self)),
            None => self.channel.close(REPLY_SUCCESS, "".into()).await?,
        }
        Ok(())
    }
}

struct Unacknowledged {
    message: Message,
    acknowledged: oneshot::Sender<()>,
    offer: (Kept, Vec<String>, Request),
}

impl Delivery for Unacknowledged {
    fn ticket(&self) -> &Ticket {
        &self.message.ticket
    }

    fn record(&self) -> Option<&str> {
        Some(&*self.message.record).filter(|record| !record.is_empty())
    }

    fn acknowledge(self: Box<Self>) {
        let (kept, queues, request) = self.offer;
        let _ = self.acknowledged.send(());
        kept.add(queues, request);
    }
}
