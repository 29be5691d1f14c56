//! When and where to cut the unstarted tail off a running job.

use crate::build::{Build, ClaimedJob, Progress, Span};
use crate::event::Action;
use crate::ids::Timestamp;
use crate::lane::LaneState;
use crate::pool::{Queue, Supply};
use crate::scheduler::Scheduler;
use crate::share::Share;
use crate::split::{PAYBACK, SLACK};
use crate::timeline::Setup;

/// A cut and its release take a few writes, so it must save more seconds than this.
const LEAST_GAIN: f64 = 0.05;

/// No step counts as stuck before it has overrun by this many seconds.
const LEAST_OVERRUN: f64 = 1.0;

/// A step may well end sooner than expected by this part of its length.
const EARLY: f64 = 0.25;

/// The most jobs that are cut on the chance that they reach a unit boundary first.
const MOST_HEDGES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut<'a> {
    pub build: &'a Build,
    pub start: u32,
    pub span: Span,
    at: u32,
    /// The seconds by which the job should end sooner.
    gain: f64,
}

impl Cut<'_> {
    pub(crate) fn action(&self) -> Action {
        Action::Cut {
            job: self.build.job(self.start),
            at: self.at,
        }
    }
}

/// The worker that would take a tail.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Helper {
    /// The seconds until it runs its first unit.
    pub delay: f64,
    /// It could be doing other work instead.
    pub contended: bool,
}

impl Helper {
    fn least_gain(&self) -> f64 {
        let price = if self.contended {
            self.delay
        } else {
            self.delay / PAYBACK
        };
        price.max(LEAST_GAIN)
    }
}

impl LaneState {
    fn live_builds(&self) -> impl DoubleEndedIterator<Item = &Build> {
        self.planned.values().filter(|build| !build.cancelled)
    }

    /// The tails behind steps that look hung, those of the oldest build last.
    pub(crate) fn stuck_tails(&self, now: Timestamp) -> Vec<Cut<'_>> {
        let mut cuts = Vec::new();
        for build in self.live_builds().rev() {
            for (&start, claimed) in build
                .running
                .iter()
                .filter(|(_, claimed)| !claimed.span.tail().is_empty())
            {
                let Progress {
                    elapsed, expected, ..
                } = build.progress(claimed, now);
                let grace = expected
                    .max(2.0 * build.setup(&claimed.span).cold)
                    .max(LEAST_OVERRUN);
                // A slow set-up may be slow for everyone, so more workers would only pile up.
                let grace = if claimed.setting_up {
                    grace * PAYBACK
                } else {
                    grace
                };
                if elapsed > expected + grace {
                    let (span, at) = (claimed.span, claimed.span.tail().start);
                    cuts.push(Cut {
                        build,
                        start,
                        span,
                        at,
                        gain: elapsed,
                    });
                }
            }
        }
        cuts
    }

    /// The cuts with which one more worker would end a job sooner, the best last.
    pub(crate) fn stragglers(
        &self,
        now: Timestamp,
        helper: impl Fn(&Setup) -> Helper,
    ) -> Vec<Cut<'_>> {
        let mut cuts = Vec::new();
        for build in self.live_builds() {
            let helpers: Vec<Helper> = build.timeline.setups.iter().map(&helper).collect();
            let mut horizon = None;
            for (&start, claimed) in &build.running {
                let helper = helpers[claimed.span.group];
                let tail = build.timeline.work(claimed.span.tail());
                if tail <= helper.least_gain().max(helper.delay) {
                    continue;
                }
                let boundary = build.progress(claimed, now).boundary;
                // No set-up is worth paying for a job that ends before its build's longest unit.
                let matters = helper.delay <= LEAST_GAIN
                    || build.timeline.unknown(claimed.span.all()) > 0
                    || boundary + tail > SLACK * *horizon.get_or_insert_with(|| build.horizon(now));
                if matters && let Some((at, gain)) = build.best_cut(claimed, boundary, helper) {
                    cuts.push(Cut {
                        build,
                        start,
                        span: claimed.span,
                        at,
                        gain,
                    });
                }
            }
        }
        cuts.sort_by(|a, b| a.gain.total_cmp(&b.gain));
        cuts
    }
}

impl Build {
    /// The seconds for which the build will run whatever is cut.
    fn horizon(&self, now: Timestamp) -> f64 {
        self.running
            .values()
            .map(|claimed| self.progress(claimed, now).sure)
            .fold(0.0, f64::max)
    }

    /// The position at which owner and helper end closest together, and the seconds that saves.
    fn best_cut(&self, claimed: &ClaimedJob, boundary: f64, helper: Helper) -> Option<(u32, f64)> {
        let tail = claimed.span.tail();
        let owner = |at: u32| boundary + self.timeline.work(tail.start..at);
        let other = |at: u32| helper.delay + self.timeline.work(at..tail.end);
        let (mut low, mut high) = (tail.start, tail.end - 1);
        while low < high {
            let middle = low + (high - low) / 2;
            if owner(middle) < other(middle) {
                low = middle + 1
            } else {
                high = middle
            }
        }
        let gain = |at: u32| (at, owner(tail.end) - owner(at).max(other(at)));
        let (early, late) = (gain(low.saturating_sub(1).max(tail.start)), gain(low));
        let best = if early.1 > late.1 { early } else { late };
        (best.1 > helper.least_gain()).then_some(best)
    }
}

/// A running job of a lane that is over its share.
struct SurplusJob<'a> {
    lane: usize,
    build: &'a Build,
    start: u32,
    claimed: &'a ClaimedJob,
    progress: Progress,
}

impl SurplusJob<'_> {
    fn cut(&self) -> Option<Action> {
        let tail = self.claimed.span.tail();
        (!tail.is_empty() && !self.build.cancelled).then(|| Action::Cut {
            job: self.build.job(self.start),
            at: tail.start,
        })
    }

    /// In how many seconds it can give up its worker, counting the price of a cut as a delay,
    /// and whether that takes a cut.
    fn yields_in(&self, now: Timestamp) -> (f64, bool) {
        let setup = self.build.setup(&self.claimed.span).cold;
        let boundary = self.progress.boundary;
        let tail = self.build.timeline.work(self.claimed.span.tail());
        let repaid =
            now.seconds_since(self.claimed.claimed_at) + self.progress.sure >= setup * PAYBACK;
        let price = (2.0 * setup).max(LEAST_GAIN);
        if repaid && tail > price {
            (boundary + price, true)
        } else {
            (boundary + tail, false)
        }
    }
}

impl Scheduler {
    /// Ends jobs of lanes that are over their share at the next unit boundary, for lanes that are
    /// under theirs. A job that was cut before still counts as yielding, so none is cut twice.
    pub(crate) fn cuts_for_starved_lanes<'a>(
        &'a self,
        shares: &[Share],
        supply: &Supply<'a>,
        now: Timestamp,
    ) -> Vec<Action> {
        let unserved = |index: usize| {
            let waiting = self.lanes[index].queues().filter(|(_, w)| w.waiting > 0);
            waiting.map(|(queue, _)| queue).filter(|q| !supply.has(*q))
        };
        let wanting = |index: usize| unserved(index).next().is_some();
        let queues = |lanes: &[usize]| Vec::from_iter(lanes.iter().flat_map(|&l| unserved(l)));
        let lanes = 0..self.lanes.len();
        let short = |index: usize| (self.lanes[index].held() as f64) < shares[index].entitled();
        if !lanes.clone().any(|index| short(index) && wanting(index)) {
            return Vec::new();
        }
        let targets = self.targets(shares, now);
        let lacks = |index: usize| targets[index].saturating_sub(self.lanes[index].held());
        let starved: Vec<usize> = lanes.filter(|&l| lacks(l) > 0 && wanting(l)).collect();
        if starved.is_empty() {
            return Vec::new();
        }
        let mut surplus: Vec<usize> = self
            .lanes
            .iter()
            .zip(&targets)
            .map(|(lane, &t)| lane.held().saturating_sub(t))
            .collect();
        let first: Vec<usize> = (starved.iter().copied())
            .filter(|&index| self.goes_first(index, self.lanes[index].held(), shares))
            .collect();
        if !first.is_empty() {
            // The lane that is over its share may have only long tests. Any lane that keeps a
            // worker can lend one, and is first in line to have it back.
            let can_lend = |lane: usize| surplus[lane] > 0 || self.lanes[lane].held() > 1;
            return next_boundaries(
                self.surplus_jobs(can_lend, &queues(&first), now),
                first.len(),
            );
        }

        let surplus_jobs = self.surplus_jobs(|lane| surplus[lane] > 0, &queues(&starved), now);
        let mut soonest: Vec<_> = surplus_jobs
            .iter()
            .map(|job| (job.yields_in(now), job))
            .collect();
        if !soonest.iter().any(|((_, by_cut), _)| *by_cut) {
            return Vec::new();
        }
        soonest.sort_by(|(a, _), (b, _)| a.0.total_cmp(&b.0));
        soonest.retain(|(_, job)| {
            let spare = surplus[job.lane] > 0;
            surplus[job.lane] -= usize::from(spare);
            spare
        });
        let owed = starved.iter().map(|&index| lacks(index)).sum();
        let chosen = soonest.iter().take(owed).filter(|((_, by_cut), _)| *by_cut);
        chosen.filter_map(|(_, job)| job.cut()).collect()
    }

    /// Each lane's share in whole workers. The odd ones go to the lanes that are owed most, but
    /// one that has such a worker keeps it for long enough to repay a change of cluster.
    fn targets(&self, shares: &[Share], now: Timestamp) -> Vec<usize> {
        let mut targets: Vec<usize> = shares.iter().map(Share::whole).collect();
        let odd: f64 = shares
            .iter()
            .map(|share| share.entitled() - share.whole() as f64)
            .sum();
        let mut rivals = Vec::new();
        for (index, (lane, share)) in self.lanes.iter().zip(shares).enumerate() {
            if share.entitled() <= share.whole() as f64 {
                continue;
            }
            let mut debt = self.debt(index, share, now);
            if lane.held() > share.whole() {
                let first = lane
                    .planned
                    .values()
                    .flat_map(|build| &build.timeline.setups)
                    .next();
                debt -= first
                    .map_or(0.0, |setup| setup.cold * PAYBACK)
                    .max(LEAST_GAIN);
            }
            rivals.push((!self.goes_first(index, lane.held(), shares), debt, index));
        }
        rivals.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        for &(_, _, index) in rivals.iter().take(odd.round() as usize) {
            targets[index] += 1;
        }
        targets
    }

    /// The running jobs of lanes with a surplus whose workers would serve a starved queue.
    fn surplus_jobs(
        &self,
        has_surplus: impl Fn(usize) -> bool,
        starved: &[Queue<'_>],
        now: Timestamp,
    ) -> Vec<SurplusJob<'_>> {
        let queues = || starved.iter().copied();
        let any_worker = self.pool.serving_any(queues()).live == self.pool.workers.len();
        let mut surplus_jobs = Vec::new();
        for (lane, state) in self
            .lanes
            .iter()
            .enumerate()
            .filter(|&(lane, _)| has_surplus(lane))
        {
            for build in state.planned.values() {
                for (&start, claimed) in &build.running {
                    if any_worker
                        || queues().any(|queue| self.pool.would_serve(&claimed.worker, queue))
                    {
                        let progress = build.progress(claimed, now);
                        surplus_jobs.push(SurplusJob {
                            lane,
                            build,
                            start,
                            claimed,
                            progress,
                        });
                    }
                }
            }
        }
        surplus_jobs
    }
}

/// Cuts the jobs that should reach a unit boundary first, and those that well might.
fn next_boundaries(mut surplus_jobs: Vec<SurplusJob<'_>>, wanted: usize) -> Vec<Action> {
    surplus_jobs.sort_by(|a, b| a.progress.boundary.total_cmp(&b.progress.boundary));
    let Some(last) = surplus_jobs.iter().take(wanted).next_back() else {
        return Vec::new();
    };
    let deadline = last.progress.boundary;
    let might =
        |job: &&SurplusJob<'_>| job.progress.sure - EARLY * job.progress.expected <= deadline;
    let chosen = surplus_jobs
        .iter()
        .filter(might)
        .take(wanted.max(MOST_HEDGES));
    chosen.filter_map(SurplusJob::cut).collect()
}
