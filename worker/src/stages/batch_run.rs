//! Runs a batch. If its runner hangs or crashes, the tests that it did not report run again in
//! smaller batches, until the test that is to blame runs alone.

use std::time::Duration;

use perflane_dsi::Result;
use perflane_dsi::host::{Command, Ending};
use perflane_fleet::records::{OtherRun, RunNumber, Script, TestDetail, TestStatus, UnitResult};

use super::dsi_task::failed;
use super::reports::Reports;
use super::{StageRunner, batch};
use crate::runner::Assignment;

const TESTS_FILE: &str = ".perflane-tests";
/// Each costs at least one more timeout, and where so many hang, all may.
const MOST_BLAMED: usize = 3;
/// What starting a runner is taken to cost.
const START: Duration = Duration::from_secs(2);
const FEWEST_PARTS: usize = 8;

/// Divides `tests` so that starting all the parts takes about as long as the run that was lost.
fn divide(tests: &[usize], lost: Duration) -> impl DoubleEndedIterator<Item = Vec<usize>> {
    let parts = (lost.div_duration_f64(START) as usize).max(FEWEST_PARTS);
    tests
        .chunks(tests.len().div_ceil(parts).max(1))
        .map(Vec::from)
}

impl StageRunner {
    pub(super) async fn run_batch(
        &mut self,
        unit: &Assignment<'_>,
        script: &Script,
        result: &mut UnitResult,
    ) -> Result<()> {
        let all = &unit.planned.unit.tests;
        let mut details = vec![TestDetail::default(); all.len()];
        let mut parts = vec![Vec::from_iter(0..all.len())];
        let (mut runs, mut blamed, mut first_cut) = (0, 0, None);
        while let Some(part) = parts.pop().filter(|_| blamed < MOST_BLAMED) {
            let (shell, is_first) = (self.shell()?, runs == 0);
            let names: Vec<_> = part.iter().map(|&test| all[test].clone()).collect();
            let list = shell
                .send(TESTS_FILE, (names.join("\n") + "\n").as_bytes())
                .await?;
            let command = Command::new(&script.cmd).env("PERFLANE_TESTS_FILE", list);
            let reports = Reports::begin(shell, script).await?;
            // A batch's output belongs to no one test, so no metrics are read from it.
            let (ran, log) = self
                .command(unit, Some((&names[0], runs)), command, &mut Vec::new())
                .await?;
            let name = if is_first {
                "output".into()
            } else {
                format!("output{runs}")
            };
            let log = self.keep_log(unit, &name, &log).await?;
            let reported = self.read_reports(reports).await?.unwrap_or_default();
            let output = log.as_ref().map_or("", |log| &log.tail);
            let judged = batch::judge(&names, ran.ending, &reported, output);
            for (&place, test) in part.iter().zip(judged.tests) {
                result.tests[place] = test;
            }
            judged
                .flaky
                .iter()
                .for_each(|&test| details[part[test]].flaky = true);
            result.failed_checks.extend(judged.failed_checks);
            result.timed_out |= matches!(ran.ending, Ending::TimedOut(_));
            self.add_service_faults(script, &ran, result);
            let unreported: Vec<_> = judged.unreported.iter().map(|&test| part[test]).collect();
            if is_first {
                // What was seen of a batch goes with its first test.
                details[0].warnings = ran.warnings;
                details[0].observed = self.keep_observed(unit, 0, &ran.observed).await?;
                details[0].lacked_program =
                    ran.ending.lacked_program() && !unreported.is_empty() && self.owns_hosts(unit);
                result.log.clone_from(&log);
            } else {
                let run = RunNumber::new(unit.retry, runs);
                details[0]
                    .other_runs
                    .push(OtherRun::new(run, part.clone(), log.clone()));
            }
            runs += 1;
            match unreported[..] {
                _ if ran.ending == Ending::Cancelled => break,
                _ if !batch::was_cut_off(ran.ending) => {
                    // Without the others, the runner's exit status speaks of these alone.
                    if (1..part.len()).contains(&judged.doubtful.len()) {
                        parts.push(judged.doubtful.iter().map(|&test| part[test]).collect());
                    }
                }
                [] => {}
                [culprit] if part.len() == 1 => {
                    let test = &mut result.tests[culprit];
                    (test.status, test.duration) = (TestStatus::Failed, Some(ran.duration));
                    (test.message, test.log) = (Some(ran.ending.to_string()), log);
                    blamed += 1;
                }
                _ => {
                    first_cut.get_or_insert(ran.ending);
                    parts.extend(divide(&unreported, ran.duration).rev());
                }
            }
        }
        if let Some(ending) = first_cut.filter(|_| blamed == 0 && !unit.cancel.is_cancelled()) {
            let evidence =
                format!("a batch {ending}, though none of its tests does so in a smaller batch");
            result.failed_checks.push(failed("batch", &evidence));
        }
        if details
            .iter()
            .any(|detail| *detail != TestDetail::default())
        {
            self.details = details;
        }
        Ok(())
    }
}
