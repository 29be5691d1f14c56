//! How events change the scheduler's state.

use std::cmp::Reverse;
use std::time::Duration;

use crate::build::{Build, ClaimedJob, Outline, Span};
use crate::event::{Event, JobState, Note};
use crate::ids::{BuildId, JobId, LaneName, Timestamp};
use crate::lane::{LaneState, Place, Rank};
use crate::pool::{Kind, Worker};
use crate::scheduler::Scheduler;
use crate::settings::{Lane, Sizing};
use crate::timeline::Timeline;

/// How many builds of a lane its wait figures cover.
const WAITS_KEPT: usize = 100;

impl Scheduler {
    pub fn observe(&mut self, event: Event, now: Timestamp) {
        self.keep_accounts(now);
        match event {
            Event::Lanes(lanes, sizing) => self.set_lanes(lanes, sizing),
            Event::Build {
                id,
                lane,
                order,
                accepted_at,
                units,
                work,
                unknown,
                longest,
            } => {
                let outline = Outline {
                    accepted_at,
                    units,
                    work,
                    unknown,
                    longest,
                };
                self.set_build(id, &lane, order, outline);
            }
            Event::Planned {
                build,
                positions,
                groups,
            } => {
                if let Some((lane, place)) = self.find(&build)
                    && lane.queued.contains_key(&place)
                {
                    lane.change(&place, |build, _, is_planned| {
                        (build.timeline, *is_planned) = (Timeline::new(&positions, groups), true);
                    });
                }
            }
            Event::Job {
                id,
                next,
                end,
                state,
            } => self.set_job(&id, Some((next, end, state))),
            Event::JobGone(id) => self.set_job(&id, None),
            Event::Ran {
                build,
                position,
                took,
            } => {
                if let Some(build) = self.build_mut(&build) {
                    build.timeline.ran(position, took);
                }
            }
            Event::SetUp {
                build,
                cluster,
                took,
            } => {
                let setups = self
                    .build_mut(&build)
                    .into_iter()
                    .flat_map(|b| &mut b.timeline.setups);
                for setup in setups.filter(|setup| setup.cluster == cluster) {
                    setup.record(took, false);
                }
            }
            Event::BuildCancelled(id) => self.cancel(&id),
            Event::BuildGone(id) => self.remove_build(&id),
            Event::Worker {
                id,
                only,
                permanent,
                warm,
                state,
            } => {
                let known = self.pool.workers.get(&id);
                let labels = known.map(|w| w.kind.labels.clone()).unwrap_or_default();
                let worker = Worker {
                    kind: Kind { only, labels },
                    permanent,
                    warm,
                    state,
                };
                self.pool.set(id, Some(worker));
            }
            Event::WorkerGone(id) => self.pool.set(id, None),
        }
    }

    /// Like [`Scheduler::observe`].
    pub fn note(&mut self, note: Note, now: Timestamp) {
        self.keep_accounts(now);
        match note {
            Note::Labels { worker: id, labels } => {
                if let Some(mut worker) = self.pool.workers.get(&id).cloned() {
                    worker.kind.labels = labels;
                    self.pool.set(id, Some(worker));
                }
            }
            Note::Requires { build, clusters } => {
                if let Some((lane, place)) = self.find(&build)
                    && lane.queued.contains_key(&place)
                {
                    lane.change(&place, |build, _, _| build.set_requires(clusters));
                }
            }
            Note::Owner { build, owner } => {
                if let Some((lane, place)) = self.find(&build) {
                    lane.change(&place, |build, _, _| build.owner = owner);
                }
            }
            Note::Promoted { build, at } => {
                if let Some((lane, rank)) = self.builds.get_mut(&build) {
                    let before = std::mem::replace(rank, Rank::Promoted(Reverse(at)));
                    self.lanes[*lane].change(&(before, build), |_, place, _| place.0 = *rank);
                }
            }
            Note::Growth { labels, preference } => {
                (self.new_labels, self.preference) = (labels, preference);
            }
        }
    }

    fn find(&mut self, build: &BuildId) -> Option<(&mut LaneState, Place)> {
        let &(lane, rank) = self.builds.get(build)?;
        Some((&mut self.lanes[lane], (rank, build.clone())))
    }

    fn build_mut(&mut self, build: &BuildId) -> Option<&mut Build> {
        let (lane, place) = self.find(build)?;
        lane.build_mut(&place)
    }

    fn lane_index(&mut self, name: &LaneName) -> usize {
        let known = self.lane_names().position(|known| known == name);
        known.unwrap_or_else(|| {
            self.lanes
                .push(LaneState::new(Lane::new(name.clone()), self.clock));
            self.lanes.len() - 1
        })
    }

    fn set_lanes(&mut self, lanes: Vec<Lane>, sizing: Sizing) {
        self.sizing = sizing;
        for lane in &mut self.lanes {
            lane.listed = false;
        }
        for settings in lanes {
            let index = self.lane_index(&settings.name);
            let lane = &mut self.lanes[index];
            lane.fresh |= settings.paused;
            (lane.settings, lane.listed) = (settings, true);
        }
        // Nobody could resume a lane that is not in the file, so it would never drain.
        for lane in self.lanes.iter_mut().filter(|lane| !lane.listed) {
            lane.settings.paused = false;
        }
    }

    fn set_build(&mut self, id: BuildId, lane: &LaneName, order: u64, outline: Outline) {
        if let Some(build) = self.build_mut(&id) {
            build.outline = outline;
            return;
        }
        let index = self.lane_index(lane);
        let rank = Rank::Arrived(order);
        self.builds.insert(id.clone(), (index, rank));
        let lane = &mut self.lanes[index];
        // Builds that no worker can take do not keep a lane from counting as empty.
        lane.fresh |= lane.is_empty() || (lane.demand(&self.pool) == 0 && self.pool.all().live > 0);
        lane.insert((rank, id.clone()), Build::new(id, outline), false);
    }

    fn cancel(&mut self, id: &BuildId) {
        if let Some((lane, place)) = self.find(id) {
            lane.change(&place, |build, _, _| build.cancelled = true);
        }
    }

    fn remove_build(&mut self, id: &BuildId) {
        self.cancel(id);
        let Some(build) = self.build_mut(id) else {
            return;
        };
        let held = build.released.keys().chain(build.running.keys());
        for job in held.map(|&start| build.job(start)).collect::<Vec<_>>() {
            self.set_job(&job, None);
        }
        if let Some((lane, place)) = self.find(id) {
            lane.remove(&place);
        }
        self.builds.remove(id);
    }

    /// Removes the job's old state from every count, and adds its new state.
    fn set_job(&mut self, id: &JobId, job: Option<(u32, u32, JobState)>) {
        let Some(&(index, rank)) = self.builds.get(&id.build) else {
            return;
        };
        let lane = &mut self.lanes[index];
        let Some(build) = lane.planned.get_mut(&(rank, id.build.clone())) else {
            return;
        };
        let Some(group) = build.timeline.group_at(id.start) else {
            return;
        };
        let requirement = build.requirement_of(&build.timeline.setups[group].cluster);
        let wanted = lane.wanted.get_mut(&build.requires[requirement]);
        let (Some(wanted), Some(owner)) = (wanted, lane.owners.get_mut(&build.owner)) else {
            return;
        };
        let counts = |build: &Build| {
            let held = build.released.len() + build.running.len();
            (build.waiting_count(), held)
        };
        let (waited, had) = counts(build);
        build.remove_waiting(id.start);
        lane.jobs.released -= usize::from(build.released.remove(&id.start).is_some());
        let before = build.running.remove(&id.start);
        if let Some(claimed) = &before {
            lane.jobs.running -= 1;
            lane.setting_up -= usize::from(claimed.setting_up);
            self.hosts -= u64::from(build.setup(&claimed.span).hosts);
        }

        let mut left = before.as_ref().map(|claimed| &claimed.worker);
        let job = job.map(|(next, end, state)| {
            let end = end.min(build.timeline.len());
            let next = next.min(end);
            (Span { next, end, group }, state)
        });
        match job {
            None => {}
            Some((span, JobState::Waiting)) => build.add_waiting(id.start, span),
            Some((span, JobState::Released)) => {
                build.released.insert(id.start, span);
                lane.jobs.released += 1;
            }
            Some((
                span,
                JobState::Claimed {
                    worker,
                    since,
                    setting_up,
                },
            )) => {
                let warm = self.pool.is_warm(&worker, &build.setup(&span).cluster);
                let mut claimed = ClaimedJob {
                    span,
                    worker,
                    since,
                    setting_up,
                    claimed_at: since,
                    warm,
                };
                if let Some(before) = before
                    .as_ref()
                    .filter(|before| before.worker == claimed.worker)
                {
                    left = None;
                    carry_over(build, before, &mut claimed);
                } else {
                    self.pool.add_claims(&claimed.worker, 1);
                    self.turns += 1;
                    (lane.last_turn, lane.fresh) = ((self.clock, self.turns), false);
                    owner.last_turn = 2 * self.turns + 1;
                }
                if !std::mem::replace(&mut build.started, true) {
                    let waits = &mut lane.recent.waits;
                    waits.push_front(since.seconds_since(build.outline.accepted_at));
                    waits.truncate(WAITS_KEPT);
                }
                lane.jobs.running += 1;
                lane.setting_up += usize::from(setting_up);
                self.hosts += u64::from(build.setup(&span).hosts);
                build.running.insert(id.start, claimed);
            }
        }
        let (waits, has) = counts(build);
        lane.jobs.waiting = lane.jobs.waiting + waits - waited;
        wanted.waiting = wanted.waiting + waits - waited;
        wanted.held = wanted.held + has - had;
        owner.held = owner.held + has - had;
        if let Some(worker) = left {
            self.pool.add_claims(worker, -1);
        }
    }
}

/// Copies the start of a continuing claim, and records the duration of a warm set-up that ended.
fn carry_over(build: &mut Build, before: &ClaimedJob, claimed: &mut ClaimedJob) {
    (claimed.claimed_at, claimed.warm) = (before.claimed_at, before.warm);
    if before.warm && before.setting_up && !claimed.setting_up {
        let took: Duration = claimed.since.since(before.since);
        build.timeline.setups[claimed.span.group].record(took, true);
    }
}
