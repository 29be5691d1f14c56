//! What a worker does beside a unit: it reports progress, sends logs and checks for a cancel.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use perflane_fleet::records::{LiveLog, Progress};

use super::JobRun;
use crate::runner::{Assignment, UnitProgress};
use crate::stages::tail_of;

const FASTEST_REPORTS: Duration = Duration::from_millis(400);
const SLOWEST_REPORTS: Duration = Duration::from_secs(5);
/// Reports stay at their fastest for this long after someone has asked for a log.
const READER_STAYS: Duration = Duration::from_secs(30);

fn progress_of(unit: &Assignment<'_>) -> (Progress, Vec<LiveLog>) {
    let UnitProgress { stage, test, log } = unit.glimpse.borrow().clone();
    let tail = log.as_ref().and_then(|log| tail_of(log).ok());
    let (output, is_cut) = tail.unwrap_or_default();
    let turn = unit.turn.map(|t| format!("pair {} ({})", t.pair, t.side));
    let stage = turn.into_iter().chain(stage).reduce(|a, b| a + " " + &b);
    let progress = Progress {
        stage,
        test,
        output,
    };
    (progress, unit.logs.list(log.as_deref(), is_cut))
}

impl JobRun<'_> {
    /// Does `work`, and meanwhile reports its progress and checks for a cancel.
    pub(super) async fn watched<T>(
        &mut self,
        unit: &Assignment<'_>,
        work: impl Future<Output = T>,
    ) -> T {
        tokio::select! {
            biased;
            done = work => done,
            never = self.watch(unit) => match never {},
        }
    }

    async fn watch(&mut self, unit: &Assignment<'_>) -> Infallible {
        let (started, mut shown) = (Instant::now(), Default::default());
        let mut asked_at = None::<Instant>;
        loop {
            let pause = match asked_at {
                Some(at) if at.elapsed() < READER_STAYS => FASTEST_REPORTS,
                _ => (started.elapsed() / 10).clamp(FASTEST_REPORTS, SLOWEST_REPORTS),
            };
            let _ = tokio::time::timeout(pause, self.fleet_state.changed()).await;
            if let Err(error) = self.check_claim().await {
                tracing::error!("{error}");
            }
            let latest = progress_of(unit);
            let (progress, logs) = &latest;
            // A reader who gets no answer asks again, so a failure needs no handling.
            if logs.iter().any(|log| log.bytes > 0 && !log.fits_in_tail)
                && let Ok(true) = unit.logs.answer(&self.claim).await
            {
                asked_at = Some(Instant::now());
            }
            if latest == shown {
                continue;
            }
            match self.claim.report_with_logs(progress, logs).await {
                Ok(true) => shown = latest,
                // The job was cut or revoked. Changing the count makes the next iteration check
                // which.
                Ok(false) => self.checked_at_count = self.checked_at_count.wrapping_sub(1),
                Err(_) => {}
            }
        }
    }
}
