//! What every queue must do, tested on both adapters.

use std::collections::HashSet;

use super::*;

macro_rules! on_both {
    ($($rule:ident),* $(,)?) => {
        mod embedded {$(
            #[tokio::test]
            async fn $rule() {
                super::with_timeout(super::$rule(&super::EmbeddedQueue::default())).await;
            }
        )*}
        mod rabbitmq {$(
            #[tokio::test]
            async fn $rule() {
                let Some(url) = crate::skip::server_url("AMQP") else {
                    return;
                };
                let namespace = super::Token::random();
                let queue = super::RabbitQueue::connect(&url, namespace.as_str()).await.unwrap();
                super::with_timeout(super::$rule(&queue)).await;
            }
        )*}
    };
}

on_both!(
    a_taker_gets_only_its_own_lanes,
    a_ticket_comes_back_unless_it_is_acknowledged,
    a_busy_taker_hoards_nothing,
    a_taker_that_comes_back_at_once_misses_nothing,
    a_deleted_queue_starts_empty,
);

async fn with_timeout(rule: impl Future<Output = ()>) {
    let outcome = tokio::time::timeout(Duration::from_secs(90), rule).await;
    outcome.expect("a ticket never came");
}

fn lanes<const N: usize>(names: [&str; N]) -> [LaneName; N] {
    names.map(LaneName::from)
}

async fn publish(queue: &dyn Queue, lane: &str) -> Ticket {
    let job = JobId {
        build: lane.into(),
        start: 0,
    };
    let release = Token::random();
    let ticket = Ticket { job, release };
    queue.publish(&lane.into(), &ticket).await.unwrap();
    ticket
}

async fn a_taker_gets_only_its_own_lanes(queue: &dyn Queue) {
    publish(queue, "a").await;
    let only_b = lanes(["b"]);

    let (delivery, ticket) = tokio::join!(queue.take(&only_b), publish(queue, "b"));

    assert_eq!(*delivery.unwrap().ticket(), ticket);
}

async fn a_ticket_comes_back_unless_it_is_acknowledged(queue: &dyn Queue) {
    let (lane, first) = (lanes(["a"]), publish(queue, "a").await);
    drop(queue.take(&lane).await.unwrap());

    let again = queue.take(&lane).await.unwrap();
    assert_eq!(*again.ticket(), first);
    again.acknowledge();

    let second = publish(queue, "a").await;
    assert_eq!(*queue.take(&lane).await.unwrap().ticket(), second);
}

async fn a_busy_taker_hoards_nothing(queue: &dyn Queue) {
    let all = lanes(["a", "b", "c"]);
    for lane in &all {
        publish(queue, lane.as_str()).await;
    }

    let mut taken = HashSet::new();
    for _ in &all {
        let delivery = queue.take(&all).await.unwrap();
        taken.insert(delivery.ticket().job.clone());
        delivery.acknowledge();
    }

    assert_eq!(taken.len(), all.len());
}

async fn a_taker_that_comes_back_at_once_misses_nothing(queue: &dyn Queue) {
    let all = lanes(["a", "b"]);
    for lane in ["a", "a", "b", "a", "b", "b"] {
        // Each is published while the taker is busy with the one before.
        let ticket = publish(queue, lane).await;
        let delivery = queue.take(&all).await.unwrap();
        assert_eq!(*delivery.ticket(), ticket);
        delivery.acknowledge();
    }

    for lane in ["a", "b"] {
        let ticket = publish(queue, lane).await;
        let other = queue.take(&lanes([lane])).await.unwrap();
        assert_eq!(*other.ticket(), ticket);
        other.acknowledge();
    }
}

async fn a_deleted_queue_starts_empty(queue: &dyn Queue) {
    publish(queue, "a").await;
    queue.delete(&"a".into()).await.unwrap();

    let ticket = publish(queue, "a").await;

    assert_eq!(*queue.take(&lanes(["a"])).await.unwrap().ticket(), ticket);
}
