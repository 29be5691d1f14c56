//! One build and its jobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use crate::history::BLIND_GUESS;
use crate::ids::{BuildId, ClusterKey, JobId, Timestamp, WorkerId};
use crate::labels::Labels;
use crate::timeline::{Setup, Timeline};

/// What is left of a job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub next: u32,
    pub end: u32,
    pub group: usize,
}

impl Span {
    pub(crate) fn all(&self) -> Range<u32> {
        self.next..self.end
    }

    /// The unit being run; empty when the job is finishing up.
    pub(crate) fn current(&self) -> Range<u32> {
        self.next..self.end.min(self.next + 1)
    }

    /// The positions that can be cut away.
    pub(crate) fn tail(&self) -> Range<u32> {
        self.current().end..self.end
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ClaimedJob {
    pub span: Span,
    pub worker: WorkerId,
    pub since: Timestamp,
    pub setting_up: bool,
    pub claimed_at: Timestamp,
    /// The worker had the cluster when it claimed the job.
    pub warm: bool,
}

/// The progress of a claimed job, in seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    /// Until the current unit ends.
    pub boundary: f64,
    /// The part of `boundary` that is known from history.
    pub sure: f64,
    /// How long the current step has taken so far.
    pub elapsed: f64,
    /// How long the current step should take.
    pub expected: f64,
}

/// What is known of a build before it is planned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outline {
    pub accepted_at: Timestamp,
    pub units: u32,
    pub work: Duration,
    pub unknown: u32,
    pub longest: Duration,
}

impl Outline {
    /// Its seconds of work, taking `blind` for each unit if none has history.
    pub(crate) fn work(&self, blind: f64) -> f64 {
        match self.units.saturating_sub(self.unknown) {
            0 => f64::from(self.units) * blind,
            known => self.work.as_secs_f64() * f64::from(self.units) / f64::from(known),
        }
    }
}

/// The bits of a job's length; those of positive floats sort as the floats do.
type Urgency = Reverse<u64>;

#[derive(Clone, Debug)]
pub(crate) struct Build {
    pub id: BuildId,
    pub outline: Outline,
    pub owner: Option<String>,
    /// Each set of labels that some of its units require, the largest first.
    pub requires: Vec<Labels>,
    /// Each cluster's place in `requires`. Empty if that has one item.
    requires_of: BTreeMap<ClusterKey, usize>,
    pub cancelled: bool,
    /// A worker has claimed one of its jobs.
    pub started: bool,
    /// Empty until the build is planned.
    pub timeline: Timeline,
    waiting: BTreeMap<u32, (Span, Urgency)>,
    /// The waiting jobs for each item of `requires`.
    by_urgency: Vec<BTreeSet<(Urgency, u32)>>,
    pub released: BTreeMap<u32, Span>,
    pub running: BTreeMap<u32, ClaimedJob>,
}

impl Build {
    pub(crate) fn new(id: BuildId, outline: Outline) -> Self {
        Self {
            id,
            outline,
            owner: None,
            requires: vec![Labels::NONE],
            requires_of: BTreeMap::new(),
            cancelled: false,
            started: false,
            timeline: Timeline::default(),
            waiting: BTreeMap::new(),
            by_urgency: vec![BTreeSet::new()],
            released: BTreeMap::new(),
            running: BTreeMap::new(),
        }
    }

    pub(crate) fn job(&self, start: u32) -> JobId {
        JobId {
            build: self.id.clone(),
            start,
        }
    }

    pub(crate) fn setup(&self, span: &Span) -> &Setup {
        &self.timeline.setups[span.group]
    }

    /// Only for a build that has no jobs yet.
    pub(crate) fn set_requires(&mut self, clusters: BTreeMap<ClusterKey, Labels>) {
        let distinct: BTreeSet<_> = clusters.values().map(|l| (Reverse(l.len()), l)).collect();
        let requires: Vec<Labels> = distinct.into_iter().map(|(_, l)| l.clone()).collect();
        if requires.is_empty() {
            return;
        }
        let place = |(key, labels)| Some((key, requires.iter().position(|l| *l == labels)?));
        let several = clusters.into_iter().filter(|_| requires.len() > 1);
        self.requires_of = several.filter_map(place).collect();
        self.by_urgency = vec![BTreeSet::new(); requires.len()];
        self.requires = requires;
    }

    /// The place in `requires` of what a cluster's units require.
    pub(crate) fn requirement_of(&self, cluster: &ClusterKey) -> usize {
        self.requires_of.get(cluster).copied().unwrap_or(0)
    }

    pub(crate) fn required_by(&self, span: &Span) -> &Labels {
        &self.requires[self.requirement_of(&self.setup(span).cluster)]
    }

    /// The items of `requires` for which it has jobs left to hand out, with their places.
    pub(crate) fn waits_for(&self) -> impl Iterator<Item = (usize, &Labels)> + Clone {
        let has_jobs = |(place, _): &(usize, _)| !self.by_urgency[*place].is_empty();
        let requires = self.requires.iter().enumerate();
        requires.filter(|_| !self.cancelled).filter(has_jobs)
    }

    /// How many jobs with this requirement it has left to hand out, and how many it holds.
    pub(crate) fn jobs_of(&self, requirement: usize) -> (usize, usize) {
        let waiting = self.by_urgency[requirement].len();
        let is_of = |span: &&Span| *self.required_by(span) == self.requires[requirement];
        let claimed = self.running.values().map(|claimed| &claimed.span);
        let held = self.released.values().chain(claimed).filter(is_of).count();
        (if self.cancelled { 0 } else { waiting }, held)
    }

    pub(crate) fn has_jobs(&self) -> bool {
        !(self.waiting.is_empty() && self.released.is_empty() && self.running.is_empty())
    }

    /// How many jobs it has left to hand out.
    pub(crate) fn waiting_count(&self) -> usize {
        if self.cancelled {
            0
        } else {
            self.waiting.len()
        }
    }

    /// The jobs with this requirement that it has left to hand out, most urgent first.
    pub(crate) fn waiting_for(&self, requirement: usize) -> impl Iterator<Item = (u32, Span)> {
        let starts = self.by_urgency[requirement].iter();
        let starts = starts.take(self.waiting_count());
        starts.map(|&(_, start)| (start, self.waiting[&start].0))
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = (u32, Span)> {
        (0..self.requires.len()).flat_map(|requirement| self.waiting_for(requirement))
    }

    pub(crate) fn add_waiting(&mut self, start: u32, span: Span) {
        // Long jobs go first. The longest unit counts twice, since no later cut can share it out,
        // and one without history may be as long as the whole job.
        let known = self.timeline.unknown(span.all()) == 0;
        let longest = self
            .timeline
            .work(if known { span.current() } else { span.all() });
        let length = self.setup(&span).cold + self.timeline.work(span.all()) + longest;
        let urgency = Reverse(length.to_bits());
        self.waiting.insert(start, (span, urgency));
        let requirement = self.requirement_of(&self.setup(&span).cluster);
        self.by_urgency[requirement].insert((urgency, start));
    }

    pub(crate) fn remove_waiting(&mut self, start: u32) {
        if let Some((span, urgency)) = self.waiting.remove(&start) {
            let requirement = self.requirement_of(&self.setup(&span).cluster);
            self.by_urgency[requirement].remove(&(urgency, start));
        }
    }

    /// A step that has overrun is expected to overrun as much again, and one without history to
    /// last at least as long again as it has.
    pub(crate) fn progress(&self, claimed: &ClaimedJob, now: Timestamp) -> Progress {
        let elapsed = now.seconds_since(claimed.since);
        let unit = self.timeline.work(claimed.span.current());
        let known = self.timeline.unknown(claimed.span.current()) == 0;
        let (expected, boundary, sure) = if claimed.setting_up {
            let setup = self.setup(&claimed.span);
            let expected = if claimed.warm { setup.warm } else { setup.cold };
            let sure = (expected - elapsed).max(0.0) + if known { unit } else { 0.0 };
            (expected, (expected - elapsed).abs() + unit, sure)
        } else if known {
            (unit, (unit - elapsed).abs(), (unit - elapsed).max(0.0))
        } else {
            (unit, (unit - elapsed).max(elapsed), 0.0)
        };
        Progress {
            boundary,
            sure,
            elapsed,
            expected,
        }
    }

    /// The jobs that no worker has claimed and that are still to run.
    pub(crate) fn unclaimed(&self) -> impl Iterator<Item = Span> {
        self.waiting()
            .map(|(_, span)| span)
            .chain(self.released.values().copied())
    }

    /// Its seconds of work left, and the longest stretch of them that cannot be shared out.
    pub(crate) fn remaining(&self, now: Timestamp) -> (f64, f64) {
        if self.timeline.len() == 0 {
            return (
                self.outline.work(BLIND_GUESS),
                self.outline.longest.as_secs_f64(),
            );
        }
        let work = |range| self.timeline.work(range);
        let running = self
            .running
            .values()
            .map(|claimed| (self.progress(claimed, now).boundary, claimed.span));
        let unclaimed = self
            .unclaimed()
            .map(|span| (self.setup(&span).cold + work(span.current()), span));
        running
            .chain(unclaimed)
            .fold((0.0, 0.0), |(total, longest), (head, span)| {
                (total + head + work(span.tail()), head.max(longest))
            })
    }
}
