//! Each lane's share of the pool and its use of it, which decide the lane that gets the next
//! worker.

use crate::ids::Timestamp;
use crate::scheduler::Scheduler;

/// Recent figures fade with this time constant, in seconds.
const FADE: f64 = 3600.0;

/// How much a second since its last turn adds to what a lane is owed. Without it, the noise in
/// equal tests would decide between lanes that are even, and they would not alternate.
const PATIENCE: f64 = 0.25;

/// Absorbs the rounding in a share that should be a whole number of workers.
const ROUNDING: f64 = 1e-9;

/// One lane's claim on the pool, in workers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    /// What it could use.
    pub demand: usize,
    /// What its weight would get it, if it could use that.
    pub fair: f64,
}

impl Share {
    pub(crate) fn entitled(&self) -> f64 {
        self.fair.min(self.demand as f64)
    }

    /// The whole workers among those that it is entitled to.
    pub(crate) fn whole(&self) -> usize {
        (self.entitled() + ROUNDING) as usize
    }

    /// Whether it wants more than its share.
    pub(crate) fn contends(&self) -> bool {
        self.demand > self.whole()
    }
}

/// A lane's place in the line for a worker. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Standing {
    /// It was empty, and has had no worker since.
    Fresh { last_turn: u64 },
    /// It lacks a whole worker of its share.
    Short {
        load: f64,
        debt: f64,
        last_turn: u64,
    },
    /// It lacks a fraction of a worker, which it can only have by taking turns with others.
    Fraction { debt: f64, last_turn: u64 },
    Over {
        load: f64,
        debt: f64,
        last_turn: u64,
    },
}

impl Scheduler {
    /// Divides the pool by weight; what a lane cannot use goes to the others.
    pub(crate) fn shares(&self) -> Vec<Share> {
        let demand = self.lanes.iter().map(|lane| Share {
            demand: lane.demand(&self.pool),
            fair: 0.0,
        });
        let mut shares: Vec<Share> = demand.collect();
        let weight = |lane: usize| self.lanes[lane].settings.weight;
        let need = |lane: usize| shares[lane].demand as f64 / weight(lane);
        let mut asking: Vec<usize> = (0..shares.len())
            .filter(|&l| shares[l].demand > 0)
            .collect();
        asking.sort_by(|&a, &b| need(a).total_cmp(&need(b)));

        let queues = asking.iter().flat_map(|&lane| self.lanes[lane].queues());
        let mut workers = self.pool.serving_any(queues.map(|(queue, _)| queue)).live as f64;
        let mut weights: f64 = asking.iter().map(|&lane| weight(lane)).sum();
        let mut level = 0.0;
        for &lane in &asking {
            level = workers / weights;
            if need(lane) > level {
                break;
            }
            workers -= shares[lane].demand as f64;
            weights -= weight(lane);
        }
        for &lane in &asking {
            shares[lane].fair = level * weight(lane);
        }
        shares
    }

    /// Returns what becomes by `now` of a recent sum that grows at a steady rate.
    pub(crate) fn fade_to(&self, now: Timestamp) -> impl Fn(f64, usize) -> f64 + Copy + use<> {
        let kept = (-now.seconds_since(self.clock) / FADE).exp();
        move |sum, rate| sum * kept + rate as f64 * FADE * (1.0 - kept)
    }

    /// Brings up to `now` what each lane is owed and has had.
    pub(crate) fn keep_accounts(&mut self, now: Timestamp) {
        let passed = now.seconds_since(self.clock);
        if passed == 0.0 {
            return;
        }
        let (shares, fade) = (self.shares(), self.fade_to(now));
        self.clock = now;
        self.recent_capacity = fade(self.recent_capacity, self.pool.workers.len());
        let (mut total_lag, mut rivals) = (0.0, 0.0);
        for (lane, share) in self.lanes.iter_mut().zip(&shares) {
            lane.recent.busy = fade(lane.recent.busy, lane.jobs.running);
            lane.recent.setup = fade(lane.recent.setup, lane.setting_up);
            if lane.jobs.running > 0 {
                lane.recent.last_busy = now;
            }
            if share.contends() {
                lane.lag += (share.entitled() - lane.held() as f64) * passed;
                (total_lag, rivals) = (total_lag + lane.lag, rivals + 1.0);
            } else if lane.queued.is_empty() || lane.settings.paused {
                lane.lag = 0.0;
            }
        }
        // Lag counts only between rivals: one that leaves takes its credit or debt with it.
        for (lane, _) in self
            .lanes
            .iter_mut()
            .zip(&shares)
            .filter(|(_, share)| share.contends())
        {
            lane.lag -= total_lag / rivals;
        }
    }

    /// The worker seconds that a lane has had beyond its due.
    pub(crate) fn debt(&self, index: usize, share: &Share, now: Timestamp) -> f64 {
        let lane = &self.lanes[index];
        let unaccounted = (share.entitled() - lane.held() as f64) * now.seconds_since(self.clock);
        -(lane.lag + unaccounted + PATIENCE * now.seconds_since(lane.last_turn.0))
    }

    /// Whether a lane that holds `held` workers goes before all others. It may pass a lane that
    /// has no worker only once, or lanes that keep emptying could starve one that never does.
    pub(crate) fn goes_first(&self, index: usize, held: usize, shares: &[Share]) -> bool {
        let lane = &self.lanes[index];
        let passed_before = || {
            self.lanes.iter().zip(shares).any(|(other, share)| {
                let starved = !other.fresh && other.held() == 0 && share.demand > 0;
                starved && other.last_turn.1 < lane.last_turn.1
            })
        };
        lane.fresh && held == 0 && !passed_before()
    }

    pub(crate) fn standing(
        &self,
        index: usize,
        held: usize,
        shares: &[Share],
        now: Timestamp,
    ) -> Standing {
        let (lane, fair) = (&self.lanes[index], shares[index].fair);
        let last_turn = lane.last_turn.1;
        let debt = self.debt(index, &shares[index], now);
        let load = held as f64 / lane.settings.weight;
        if self.goes_first(index, held, shares) {
            Standing::Fresh { last_turn }
        } else if held as f64 + 1.0 <= fair + ROUNDING {
            Standing::Short {
                load,
                debt,
                last_turn,
            }
        } else if held as f64 + ROUNDING < fair {
            Standing::Fraction { debt, last_turn }
        } else {
            Standing::Over {
                load,
                debt,
                last_turn,
            }
        }
    }
}
