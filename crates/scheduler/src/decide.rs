//! One decision: withdraw what no longer holds, admit builds, and give free workers their turns.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use crate::build::{Build, Span};
use crate::cut::{Cut, Helper};
use crate::event::Action;
use crate::ids::{ClusterKey, Timestamp};
use crate::pool::{Queue, Supply};
use crate::scheduler::Scheduler;
use crate::share::Share;
use crate::turns::{Jobs, OwnerTurn, Turns};

/// How far down a build's waiting jobs to look for one that fits a warm worker.
const WARM_SEARCH: usize = 256;

impl Scheduler {
    /// Proposes what to do now. The actions can be applied together; observe what they cause and
    /// ask again, until there are none.
    pub fn decide(&self, now: Timestamp) -> Vec<Action> {
        let mut round = Round::new(self, now);
        for lane in 0..self.lanes.len() {
            round.review(lane);
        }
        round.take_turns();
        // Shares are judged once what has been proposed so far is in place.
        if round.actions.is_empty() && !self.never_cut {
            return self.cuts_for_starved_lanes(&round.shares, &round.supply, now);
        }
        round.actions
    }
}

/// What one lane has been given so far in a decision.
#[derive(Default)]
struct LaneRound<'a> {
    held: usize,
    /// It can use no further worker.
    done: bool,
    /// Found at its first turn.
    turns: Option<Turns<'a>>,
    /// Cuts that it could use a worker for, best last.
    stuck: Vec<Cut<'a>>,
    stragglers: Option<Vec<Cut<'a>>>,
    /// The jobs that this decision cuts.
    cut: BTreeSet<(&'a str, u32)>,
}

struct Round<'a> {
    scheduler: &'a Scheduler,
    now: Timestamp,
    shares: Vec<Share>,
    supply: Supply<'a>,
    lane_rounds: Vec<LaneRound<'a>>,
    hosts: u64,
    /// A job is waiting for hosts; smaller ones must not keep taking those that come free.
    hosts_wanted: bool,
    /// The jobs on their way to each cluster's warm workers.
    promised: BTreeMap<&'a ClusterKey, usize>,
    actions: Vec<Action>,
}

impl<'a> Round<'a> {
    fn new(scheduler: &'a Scheduler, now: Timestamp) -> Self {
        let lane_rounds = scheduler.lanes.iter().map(|lane| LaneRound {
            held: lane.jobs.running,
            done: lane.is_empty(),
            ..LaneRound::default()
        });
        Self {
            scheduler,
            now,
            shares: scheduler.shares(),
            supply: scheduler.pool.supply(),
            lane_rounds: lane_rounds.collect(),
            hosts: scheduler.hosts,
            hosts_wanted: false,
            promised: BTreeMap::new(),
            actions: Vec::new(),
        }
    }

    /// Finishes and admits the lane's builds, and keeps the releases that could be made again.
    fn review(&mut self, index: usize) {
        let lane = &self.scheduler.lanes[index];
        for build in lane.planned.values() {
            if !build.has_jobs() {
                self.actions.push(Action::Finish(build.id.clone()));
            }
            for (&start, span) in &build.released {
                let allowed = !build.cancelled
                    && self.lane_rounds[index].held < lane.cap()
                    && self
                        .scheduler
                        .hosts_fit(self.hosts, build.setup(span).hosts);
                if allowed && self.supply.has(self.queue_of(index, build, span)) {
                    self.promise(index, build, span);
                } else {
                    self.actions.push(Action::Withdraw(build.job(start)));
                }
            }
        }
        if let Some(build) = lane.admitted(&self.scheduler.pool) {
            self.actions.push(Action::Split(build.id.clone()));
        }
    }

    fn queue_of(&self, lane: usize, build: &'a Build, span: &Span) -> Queue<'a> {
        self.scheduler.lanes[lane].queue_for(build.required_by(span))
    }

    /// Sets a free worker aside for one of the lane's queues.
    fn reserve(&mut self, lane: usize, queue: Queue<'a>) {
        self.supply.take(queue);
        self.lane_rounds[lane].held += 1;
    }

    /// Sets a free worker and hosts aside for a job.
    fn promise(&mut self, lane: usize, build: &'a Build, span: &Span) {
        self.reserve(lane, self.queue_of(lane, build, span));
        let setup = build.setup(span);
        self.hosts += u64::from(setup.hosts);
        *self.promised.entry(&setup.cluster).or_default() += 1;
    }

    fn take_turns(&mut self) {
        while self.supply.free() > 0
            && let Some(lane) = self.next_lane()
        {
            let open = self.lane_rounds[lane].held < self.scheduler.lanes[lane].cap();
            self.lane_rounds[lane].done = !(open && self.use_turn(lane));
        }
    }

    fn next_lane(&self) -> Option<usize> {
        let asking = self
            .lane_rounds
            .iter()
            .enumerate()
            .filter(|(_, lane_round)| !lane_round.done);
        asking
            .map(|(lane, lane_round)| {
                (
                    self.scheduler
                        .standing(lane, lane_round.held, &self.shares, self.now),
                    lane,
                )
            })
            .min_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal))
            .map(|(_, lane)| lane)
    }

    /// Finds the lane something to do with one worker.
    fn use_turn(&mut self, index: usize) -> bool {
        let lane = &self.scheduler.lanes[index];
        let mut turns = self.lane_rounds[index].turns.take().unwrap_or_else(|| {
            if !self.scheduler.never_cut {
                self.lane_rounds[index].stuck = lane.stuck_tails(self.now);
            }
            Turns::of(lane, &self.scheduler.pool)
        });
        let mut is_used = false;
        while !is_used && let Some(cut) = self.lane_rounds[index].stuck.pop() {
            is_used = self.cut(index, &cut);
        }
        while !is_used && let Some(turn) = turns.next() {
            is_used = self.accept_offer(index, turn);
            match is_used {
                true => turn.given += 1,
                false => drop(turn.offers.pop_front()),
            }
        }
        let may_cut = !self.scheduler.never_cut && !turns.any_lacks_hosts();
        self.lane_rounds[index].turns = Some(turns);
        is_used || (may_cut && self.help_straggler(index))
    }

    /// Gives a worker to the owner's first offer, if that can use one.
    fn accept_offer(&mut self, index: usize, turn: &mut OwnerTurn<'a>) -> bool {
        let (lane, offer) = (&self.scheduler.lanes[index], &mut turn.offers[0]);
        let (build, queue) = (offer.build, lane.queue_for(offer.requires));
        if !self.supply.has(queue) {
            return false;
        }
        let Some(jobs) = &mut offer.jobs else {
            // Its jobs will be there at the next decision; others must leave them room.
            if !turn.lacks_hosts {
                self.reserve(index, queue);
            }
            return !turn.lacks_hosts;
        };
        let Some((start, span)) = self.choose(build, jobs) else {
            turn.lacks_hosts |= !jobs.front.is_empty();
            return false;
        };
        self.promise(index, build, &span);
        self.actions.push(Action::Release {
            job: build.job(start),
            lane: lane.settings.name.clone(),
        });
        true
    }

    /// The most urgent job that fits a warm worker, or else the most urgent one.
    fn choose(&mut self, build: &Build, offer: &mut Jobs<'a>) -> Option<(u32, Span)> {
        let look_at = if build.timeline.setups.len() > 1 {
            WARM_SEARCH
        } else {
            1
        };
        offer
            .front
            .extend(offer.rest.by_ref().take(look_at - offer.front.len()));
        let hosts = |span: &Span| build.setup(span).hosts;
        let warm = offer.front.iter().position(|(_, span)| {
            self.spare_warm(&build.setup(span).cluster) > 0 && self.has_hosts(hosts(span))
        });
        let chosen = warm.or_else(|| {
            offer.front.iter().position(|(_, span)| {
                let fits = self.has_hosts(hosts(span));
                self.hosts_wanted |= !fits && self.scheduler.hosts_fit(0, hosts(span));
                fits
            })
        });
        Some(offer.front.remove(chosen?))
    }

    fn has_hosts(&self, needed: u32) -> bool {
        needed == 0 || (!self.hosts_wanted && self.scheduler.hosts_fit(self.hosts, needed))
    }

    fn spare_warm(&self, cluster: &ClusterKey) -> usize {
        let promised = self.promised.get(cluster).copied().unwrap_or(0);
        self.scheduler
            .pool
            .idle_and_warm(cluster)
            .saturating_sub(promised)
    }

    fn help_straggler(&mut self, index: usize) -> bool {
        if self.lane_rounds[index].stragglers.is_none() {
            let lanes = &self.scheduler.lanes;
            let contended = self.shares.iter().any(Share::contends);
            // RabbitMQ picks the worker, so it is warm only as often as the free ones are.
            let free = self.supply.free() as f64;
            let cuts = lanes[index].stragglers(self.now, |setup| {
                let warm = (self.spare_warm(&setup.cluster) as f64 / free).min(1.0);
                Helper {
                    delay: warm * setup.warm + (1.0 - warm) * setup.cold,
                    contended,
                }
            });
            self.lane_rounds[index].stragglers = Some(cuts);
        }
        while let Some(cut) = self.lane_rounds[index]
            .stragglers
            .as_mut()
            .and_then(Vec::pop)
        {
            if self.cut(index, &cut) {
                return true;
            }
        }
        false
    }

    fn cut(&mut self, lane: usize, cut: &Cut<'a>) -> bool {
        let possible = self.has_hosts(cut.build.setup(&cut.span).hosts)
            && self.supply.has(self.queue_of(lane, cut.build, &cut.span))
            && self.lane_rounds[lane]
                .cut
                .insert((cut.build.id.as_str(), cut.start));
        if possible {
            self.promise(lane, cut.build, &cut.span);
            self.actions.push(cut.action());
        }
        possible
    }
}
