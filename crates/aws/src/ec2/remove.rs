//! Finds resources by tag, and removes them in the order that EC2 allows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};
use tokio_util::sync::CancellationToken;

use super::SETTLES_WITHIN;
use crate::api::{Ec2, Kind, Resource, Step};
use crate::fault::{Fault, Patience, Reply};
use crate::tags;

const LISTED_WITHIN: Duration = Duration::from_secs(60);

pub(crate) async fn list(ec2: &dyn Ec2, tag: (&str, &str)) -> Reply<Vec<Resource>> {
    let kinds = try_join_all(Kind::ALL.map(|kind| list_kind(ec2, kind, tag))).await?;
    Ok(kinds.into_iter().flatten().collect())
}

async fn list_kind(ec2: &dyn Ec2, kind: Kind, tag: (&str, &str)) -> Reply<Vec<Resource>> {
    let (limit, cancel) = (LISTED_WITHIN, &CancellationToken::new());
    let (mut all, mut token) = (Vec::new(), None);
    loop {
        let page = || ec2.list(kind, tag, token.clone());
        let page = Patience { limit, cancel }.retry(|_| false, page).await?;
        // What is listed gets deleted, so the filter is not taken on trust.
        let has_tag = |found: &Resource| found.tags.get(tag.0).is_some_and(|v| v == tag.1);
        all.extend(page.resources.into_iter().filter(has_tag));
        token = page.next.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(all);
        }
    }
}

/// Removes what is `known` to have been made, which a listing may not show yet, and what a listing
/// shows, whose making we may not have heard of. `young` means that all is still settling.
pub(crate) async fn cluster(
    ec2: &dyn Ec2,
    id: &str,
    known: &[Resource],
    young: bool,
    limit: Duration,
) -> Reply<()> {
    let listed = list(ec2, (tags::CLUSTER, id)).await;
    let by_id = known.iter().chain(listed.iter().flatten());
    let by_id: BTreeMap<_, _> = by_id.map(|found| (&found.id, found.clone())).collect();
    let all: Vec<_> = by_id.into_values().collect();
    remove(ec2, &all, young, limit).await.and(listed.map(drop))
}

/// Goes on after a failure, so that as little as possible is left, and reports the first.
pub(crate) async fn remove(
    ec2: &dyn Ec2,
    resources: &[Resource],
    young: bool,
    limit: Duration,
) -> Reply<()> {
    let (since, cancel) = (Instant::now(), &CancellationToken::new());
    let mut outcome = Ok(());
    for kind in resources
        .iter()
        .map(|found| found.kind)
        .collect::<BTreeSet<_>>()
    {
        // What a failure has left in use will not become free by waiting.
        let limit = match outcome {
            Ok(()) => limit.saturating_sub(since.elapsed()),
            Err(_) => Duration::ZERO,
        };
        // One call each: a single unknown id would keep EC2 from terminating any of the others.
        let of_kind = resources.iter().filter(|found| found.kind == kind);
        let deletions: Vec<_> = of_kind
            .map(|found| delete(ec2, found, young, Patience { limit, cancel }))
            .collect();
        outcome = join_all(deletions)
            .await
            .into_iter()
            .fold(outcome, Result::and);
    }
    outcome
}

async fn delete(ec2: &dyn Ec2, found: &Resource, young: bool, patience: Patience<'_>) -> Reply<()> {
    let Resource { kind, id, .. } = found;
    let settled = |reply: Reply<()>| match reply {
        Err(fault) if fault.is_not_found() || fault.is_done_already() => Ok(()),
        reply => reply,
    };
    if let Some(vpc) = &found.attached_to {
        let detach = Step::Detach { gateway: id, vpc };
        settled(
            patience
                .retry(Fault::is_in_use, || ec2.apply(&detach))
                .await,
        )?;
    }
    // A terminated instance stays known for an hour, so a young one that is unknown is yet to come.
    let since = Instant::now();
    let waits = |fault: &Fault| {
        let is_unknown = fault.code == "InvalidInstanceID.NotFound";
        fault.is_in_use() || (young && is_unknown && since.elapsed() < SETTLES_WITHIN)
    };
    settled(patience.retry(waits, || ec2.delete(*kind, id)).await)
}
