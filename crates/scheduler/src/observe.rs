//! How events change the scheduler's state.

use std::time::Duration;

use crate::build::{Build, ClaimedJob, Outline, Span};
use crate::event::{Event, JobState};
use crate::ids::{BuildId, JobId, LaneName, Timestamp};
use crate::lane::{LaneState, Place};
use crate::pool::Worker;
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
                    && let Some(mut build) = lane.queued.remove(&place)
                {
                    build.timeline = Timeline::new(&positions, groups);
                    lane.planned.insert(place, build);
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
                self.pool.set(
                    id,
                    Some(Worker {
                        only,
                        permanent,
                        warm,
                        state,
                    }),
                );
            }
            Event::WorkerGone(id) => self.pool.set(id, None),
        }
    }

    fn find(&mut self, build: &BuildId) -> Option<(&mut LaneState, Place)> {
        let &(lane, order) = self.builds.get(build)?;
        Some((&mut self.lanes[lane], (order, build.clone())))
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
        self.builds.insert(id.clone(), (index, order));
        let lane = &mut self.lanes[index];
        lane.fresh |= lane.is_empty();
        lane.queued
            .insert((order, id.clone()), Build::new(id, outline));
    }

    fn cancel(&mut self, id: &BuildId) {
        if let Some((lane, place)) = self.find(id)
            && let Some(build) = lane.build_mut(&place)
        {
            let waiting = build.waiting_count();
            build.cancelled = true;
            lane.jobs.waiting -= waiting;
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
            lane.planned.remove(&place);
            lane.queued.remove(&place);
        }
        self.builds.remove(id);
    }

    /// Removes the job's old state from every count, and adds its new state.
    fn set_job(&mut self, id: &JobId, job: Option<(u32, u32, JobState)>) {
        let Some(&(index, order)) = self.builds.get(&id.build) else {
            return;
        };
        let lane = &mut self.lanes[index];
        let Some(build) = lane.planned.get_mut(&(order, id.build.clone())) else {
            return;
        };
        lane.jobs.waiting -= build.waiting_count();
        build.remove_waiting(id.start);
        lane.jobs.released -= usize::from(build.released.remove(&id.start).is_some());
        let before = build.running.remove(&id.start);
        if let Some(claimed) = &before {
            lane.jobs.running -= 1;
            lane.setting_up -= usize::from(claimed.setting_up);
            self.hosts -= u64::from(build.setup(&claimed.span).hosts);
        }

        let mut left = before.as_ref().map(|claimed| &claimed.worker);
        let job = job.and_then(|(next, end, state)| {
            let end = end.min(build.timeline.len());
            let group = build.timeline.group_at(id.start)?;
            Some((
                Span {
                    next: next.min(end),
                    end,
                    group,
                },
                state,
            ))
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
        lane.jobs.waiting += build.waiting_count();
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
