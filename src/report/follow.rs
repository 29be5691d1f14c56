//! Waits for a build to end, through any restart of its dispatcher.

use std::time::{Duration, Instant};

use perflane_dispatcher::views::{BuildProgress, BuildView};
use perflane_fleet::Backoff;

use super::live::{Display, HEARTBEAT};
use crate::client::{Client, ClientError};
use crate::console::note;

const QUICKEST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
const LONGEST_OUTAGE: Duration = Duration::from_secs(30 * 60);

pub(super) async fn follow(client: &Client, id: &str) -> Result<BuildView, ClientError> {
    let (started, mut display, mut after) = (Instant::now(), Display::new(), 0);
    let (whole, news) = (["builds", id], ["builds", id, "progress"]);
    loop {
        let progress: BuildProgress = outlast(|| client.get_after(&news, after)).await?;
        display.show(&progress);
        after = progress.after;
        if progress.more {
            continue;
        }
        if progress.build.ended_at.is_some() {
            drop(display);
            return outlast(|| client.get(&whole)).await;
        }
        pause(started).await;
    }
}

/// Waiting adds at most a hundredth to the time since `started`, and a long wait asks seldom.
pub(super) async fn pause(started: Instant) {
    tokio::time::sleep((started.elapsed() / 100).clamp(QUICKEST_POLL, SLOWEST_POLL)).await;
}

/// The build is stored, so it goes on whatever happens to the dispatcher that accepted it.
pub(super) async fn outlast<T, F>(request: impl Fn() -> F) -> Result<T, ClientError>
where
    F: Future<Output = Result<T, ClientError>>,
{
    let (started, mut backoff) = (Instant::now(), Backoff::default());
    let mut said: Option<Instant> = None;
    loop {
        match request().await {
            Err(error) if error.may_pass() && started.elapsed() < LONGEST_OUTAGE => {
                if said.is_none_or(|at| at.elapsed() >= HEARTBEAT) {
                    note(format!("{error}; still waiting"));
                    said = Some(Instant::now());
                }
                backoff.pause().await;
            }
            outcome => return outcome,
        }
    }
}
