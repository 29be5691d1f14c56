//! Runs one unit of a paired build: base and patch in turns, until its metrics are decided.

use std::time::Instant;

use perflane_fleet::records::{Pairing, PlannedUnit, Side};

use super::samples::Samples;
use super::{Attempt, JobContext, JobRun};
use crate::error::Error;
use crate::runner::{Assignment, Runner, Turn, is_sound};

impl JobRun<'_> {
    /// None if the unit is left unfinished. Its finished pairs are then kept for the next worker.
    pub(super) async fn run_pairs(
        &mut self,
        runner: &mut dyn Runner,
        context: &JobContext,
        planned: &PlannedUnit,
        pairing: &Pairing,
        retry: u32,
    ) -> Result<Option<Attempt>, Error> {
        let saved = self.signals.unless_aborted(self.claim.saved_pairs());
        let mut samples = Samples::new(saved.await?, planned.unit.tests.len());
        let base = pairing.base_of(&context.build, &context.inputs.record);
        let mut began = None;
        let mut attempt = 'pairs: loop {
            let earlier = samples.pairs();
            for (place, side) in Side::order_after(earlier).into_iter().enumerate() {
                let turn = Turn {
                    side,
                    pair: earlier + 1,
                    is_second: place == 1,
                    pairing,
                };
                let mut unit = self.assign(context, planned);
                (unit.turn, unit.reuse_hosts, unit.retry) = (Some(turn), true, retry);
                if side == Side::Base {
                    (unit.build, unit.inputs) = (&base.0, &base.1);
                }
                let Some(mut sample) = self.sample(runner, &unit, began.is_none()).await? else {
                    return Ok(None);
                };
                began.get_or_insert((
                    sample.outcome.result.started_at,
                    Instant::now() - sample.outcome.result.took,
                ));
                // A test in quarantine must not keep the others from being compared.
                if sample.has_run() {
                    sample.excuse(context, planned);
                }
                if !is_sound(&sample.outcome.result) {
                    break 'pairs samples.end_with_failure(turn, sample);
                }
                samples.add(side, sample);
            }
            if !samples.want_another_pair(pairing) {
                break samples.end();
            }
            let save = self.claim.save_pairs(samples.tests());
            self.signals.unless_aborted(save).await?;
            if !self.may_go_on().await? {
                return Ok(None);
            }
        };
        let (started_at, started) = began.expect("the loop ends only after a sample");
        let result = &mut attempt.outcome.result;
        (result.started_at, result.took) = (started_at, started.elapsed());
        let unit = self.assign(context, planned);
        if !unit.reuse_hosts && unit.task().hardware.is_some() {
            runner.cool().await;
        }
        Ok(Some(attempt))
    }

    /// Runs one side once. Only the first set-up is the job's; the others are part of the unit.
    async fn sample(
        &mut self,
        runner: &mut dyn Runner,
        unit: &Assignment<'_>,
        is_first: bool,
    ) -> Result<Option<Attempt>, Error> {
        let set_up = match is_first {
            true => self.set_up(runner, unit).await?,
            false => self.watched(unit, runner.set_up(unit)).await.map(drop),
        };
        let mut sample = self.run_after(set_up, runner, unit).await?;
        // This stops the services, so that the next sample gets fresh ones.
        let archive = runner.collect(unit).await;
        if let Some(sample) = &mut sample {
            let result = &mut sample.outcome.result;
            result.archive = result.archive.take().or(archive);
        }
        Ok(sample)
    }
}
