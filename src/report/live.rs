//! A build's progress: a live display on a terminal, and plain lines anywhere else.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use perflane_dispatcher::views::{BuildProgress, RunningUnit, TestRow};

use super::build::{counts, outlook, test_name};
use super::table::or_blank;
use crate::console::{LIVE, note, one_line, seconds};

/// CI systems end a task that has been silent for too long.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(60);
/// Most builds wait for a moment, which is not worth a line.
const WAIT_WORTH_TELLING: Duration = Duration::from_secs(2);
const MOST_RUNNING_SHOWN: usize = 12;

pub(super) enum Display {
    Live {
        bar: ProgressBar,
        units: Vec<ProgressBar>,
    },
    Lines {
        told: HashSet<String>,
        last: Instant,
    },
}

impl Display {
    pub(super) fn new() -> Self {
        if LIVE.is_hidden() {
            let (told, last) = (HashSet::new(), Instant::now());
            return Self::Lines { told, last };
        }
        let bar = add("{spinner} {prefix} [{bar:24}] {pos}/{len} {elapsed} {wide_msg}");
        bar.enable_steady_tick(Duration::from_millis(120));
        let units = Vec::new();
        Self::Live { bar, units }
    }

    pub(super) fn show(&mut self, progress: &BuildProgress) {
        let live = matches!(self, Self::Live { .. });
        let ended = progress
            .ended
            .iter()
            .filter(|test| !(live && test.status.is_green()));
        let setbacks = progress.setbacks.iter().map(|setback| {
            let cause = setback.message.lines().next().unwrap_or_default();
            format!("trying {} again: {cause}", setback.of.label())
        });
        let mut lines: Vec<_> = setbacks.chain(ended.map(ended_line)).collect();
        match self {
            Self::Live { bar, units } => draw(bar, units, progress),
            Self::Lines { told, last } => tell(told, last, progress, &mut lines),
        }
        if !lines.is_empty() {
            note(
                lines
                    .iter()
                    .map(|line| one_line(line))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Self::Live { bar, units } = self {
            units
                .iter()
                .chain([&*bar])
                .for_each(ProgressBar::finish_and_clear);
        }
    }
}

fn add(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    LIVE.add(ProgressBar::new(0).with_style(style.progress_chars("=> ")))
}

fn draw(bar: &ProgressBar, units: &mut Vec<ProgressBar>, progress: &BuildProgress) {
    let build = &progress.build;
    bar.set_prefix(build.id.clone());
    bar.set_length(build.test_count.into());
    bar.set_position(build.counts.total().into());
    bar.set_message(outlook(build).unwrap_or_default());
    let shown = progress.running.len().min(MOST_RUNNING_SHOWN);
    for spare in units.drain(shown.min(units.len())..) {
        spare.finish_and_clear();
        LIVE.remove(&spare);
    }
    units.resize_with(shown, || add("  {prefix:>7}  {wide_msg}"));
    for (line, unit) in units.iter().zip(&progress.running) {
        line.set_prefix(seconds(unit.running_s));
        line.set_message(one_line(&running_line(unit)).into_owned());
    }
}

/// Adds to `lines` what has changed, and a status line if nothing has for a long time.
fn tell(
    told: &mut HashSet<String>,
    last: &mut Instant,
    progress: &BuildProgress,
    lines: &mut Vec<String>,
) {
    let build = &progress.build;
    let staged = progress
        .running
        .iter()
        .filter(|u| u.stage.is_some() && u.running_s > 0.3);
    let mut state: Vec<_> = staged.map(running_line).collect();
    if let Some(why) = build
        .waiting
        .as_ref()
        .filter(|_| progress.running.is_empty())
    {
        let line = format!("build {} waits: {why}", build.id);
        if told.contains(&line) || last.elapsed() > WAIT_WORTH_TELLING {
            state.push(line);
        }
    }
    lines.extend(state.iter().filter(|line| !told.contains(*line)).cloned());
    *told = state.into_iter().collect();
    if lines.is_empty() && last.elapsed() >= HEARTBEAT {
        let outlook = or_blank(outlook(build), |text| format!("; {text}"));
        lines.push(format!(
            "build {} is {}: {}{outlook}",
            build.id,
            build.status,
            counts(build)
        ));
    }
    if !lines.is_empty() {
        *last = Instant::now();
    }
}

fn running_line(unit: &RunningUnit) -> String {
    let what = match (&unit.stage, &unit.test) {
        (Some(stage), Some(test)) => format!("{stage} {test}"),
        (Some(only), None) | (None, Some(only)) => only.clone(),
        (None, None) => format!("{} tests", unit.test_count),
    };
    format!("{}  {}: {what}", unit.worker, unit.of.label())
}

fn ended_line(test: &TestRow) -> String {
    let took = or_blank(test.duration_s, |s| format!(" ({})", seconds(s)));
    format!(
        "{}: {} {}{took}",
        test.status,
        test.of.label(),
        test_name(test)
    )
}
