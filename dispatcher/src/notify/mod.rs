//! Empties the outbox: the leader tries each notification until it arrives or is a day old.

mod call;
mod credentials;

use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use perflane_fleet::{Error, Lead, Notification, Seen, Subject, Token, Update, now, retry_store};
use perflane_scheduler::Timestamp;

use self::call::{Fault, call};
use crate::deliveries::{Delivery, DeliveryOutcome};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const MOST_AT_ONCE: usize = 32;
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Runs for as long as `lead` leads. A slow receiver holds up only its own notifications.
pub(crate) async fn send_all(lead: &Lead) -> Result<Infallible, Error> {
    let mut calls = FuturesUnordered::<BoxFuture<(Token, Result<(), Error>)>>::new();
    let mut under_way: Vec<Token> = Vec::new();
    let mut looks = tokio::time::interval(LOOK_EVERY);
    looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let step = tokio::select! {
            Some((id, outcome)) = calls.next() => {
                under_way.retain(|other| *other != id);
                outcome
            }
            _ = looks.tick() => lead.fleet().due_notifications(MOST_AT_ONCE).await.map(|due| {
                for notification in due {
                    let id = notification.id.clone();
                    if under_way.len() < MOST_AT_ONCE && !under_way.contains(&id) {
                        under_way.push(id.clone());
                        let call = async move { (id, try_once(lead, notification).await) };
                        calls.push(Box::pin(call));
                    }
                }
            }),
        };
        match step {
            // The leader's loop already logs an unreachable store.
            Ok(()) | Err(Error::Store(_)) => {}
            Err(Error::Deposed) => return Err(Error::Deposed),
            Err(error) => tracing::warn!("cannot notify: {error}"),
        }
    }
}

async fn try_once(lead: &Lead, due: Seen<Notification>) -> Result<(), Error> {
    let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(due.tries));
    let next_at = Timestamp(now().0 + pause.min(LONGEST_PAUSE).as_micros() as u64);
    let Some(notification) = lead.begin_try(&due, next_at).await? else {
        return Ok(());
    };
    let too_old = now().since(notification.queued_at) > GIVE_UP_AFTER;
    let (outcome, reason) = match call(lead.fleet(), &notification).await {
        Ok(()) => (DeliveryOutcome::Sent, None),
        Err(Fault::ForNow(cause)) if !too_old => (DeliveryOutcome::Retrying, Some(cause)),
        Err(Fault::ForNow(cause) | Fault::ForGood(cause)) => {
            (DeliveryOutcome::Abandoned, Some(cause))
        }
    };
    // A receiver that is down for long must not fill the bounded log of deliveries.
    if outcome == DeliveryOutcome::Retrying && !notification.tries.is_power_of_two() {
        return Ok(());
    }
    let build = match &notification.subject {
        Subject::Build(id) => Some(id),
        Subject::Other { .. } => None,
    };
    let about = format!("notify {}", notification.target.host());
    let delivery = Delivery::new(&about, outcome, reason.as_deref()).of_build(build);
    let mut update = Update::default();
    delivery.record(&mut update.write);
    match outcome {
        DeliveryOutcome::Retrying => lead.commit(update).await.map(drop),
        _ => retry_store(|| lead.settle_notification(&notification, update.clone())).await,
    }
}
