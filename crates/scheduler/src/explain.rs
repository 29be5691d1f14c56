//! Why each build waits, and when it should finish.

use std::collections::HashMap;
use std::time::Duration;

use crate::build::Build;
use crate::event::WorkerState;
use crate::ids::{BuildId, Timestamp};
use crate::labels::Labels;
use crate::lane::{LaneState, Place, Rank};
use crate::overview::{BuildOverview, LaneOverview, Overview, PoolOverview, Wait, percentile};
use crate::scheduler::Scheduler;
use crate::settings::Admission;

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 {
        (part / whole).min(1.0)
    } else {
        0.0
    }
}

impl Scheduler {
    /// Describes every unfinished build, every lane and the pool.
    pub fn explain(&self, now: Timestamp) -> Overview {
        let backlog: Vec<f64> = (self.lanes.iter())
            .map(|lane| {
                let builds = lane.planned.values().chain(lane.queue());
                let can_run = |b: &&Build| self.unserved(lane, b).is_none();
                let builds = builds.filter(|_| !lane.settings.paused).filter(can_run);
                builds.map(|build| build.remaining(now).0).sum()
            })
            .collect();
        let hosts = self.hosts_promised();
        let builds = self
            .lanes
            .iter()
            .flat_map(|lane| self.explain_builds(lane, &backlog, hosts, now));
        Overview {
            builds: builds.collect(),
            ..self.explain_lanes(now)
        }
    }

    /// If some of a build's jobs wait for a worker that the pool neither has nor would start: the
    /// labels that the closest worker of its lane lacks.
    pub fn missing_labels(&self, build: &BuildId) -> Option<Labels> {
        let (lane, build) = self.locate(build)?;
        let requires = self.unserved(lane, build)?;
        let serving = self.pool.kinds().filter(|k| k.serves(&lane.settings.name));
        let started = (self.sizing.max_workers > 0).then_some(&self.new_labels);
        let offered = serving.map(|kind| &kind.labels).chain(started);
        let closest = offered
            .map(|own| own.lacks(requires))
            .min_by_key(Labels::len);
        Some(closest.unwrap_or_else(|| requires.clone()))
    }

    /// A requirement of the build's remaining jobs that no worker meets or is going to.
    fn unserved<'a>(&self, lane: &LaneState, build: &'a Build) -> Option<&'a Labels> {
        let is_planned = build.timeline.len() > 0;
        let unplanned = build.requires.iter().filter(|_| !is_planned);
        let mut left = build.waits_for().map(|(_, labels)| labels).chain(unplanned);
        left.find(|requires| {
            let live = self.pool.serving(lane.queue_for(requires)).live;
            live + self.most_started_with(requires) == 0
        })
    }

    /// The lanes and the pool, with their accounts brought up to `now`.
    fn explain_lanes(&self, now: Timestamp) -> Overview {
        let fade = self.fade_to(now);
        let busy = |lane: &LaneState| fade(lane.recent.busy, lane.jobs.running);
        let all_busy: f64 = self.lanes.iter().map(busy).sum();
        let live = self.pool.all();
        let shown = self.lanes.iter().zip(self.shares());
        let lanes = shown
            .filter(|(lane, _)| lane.listed || !lane.is_empty())
            .map(|(lane, share)| {
                let mut waits = Vec::from(lane.recent.waits.clone());
                waits.sort_by(f64::total_cmp);
                let builds = || lane.planned.values().chain(lane.queue());
                let queued = || builds().filter(|build| !build.started);
                let idle = if lane.jobs.running > 0 {
                    now
                } else {
                    lane.recent.last_busy
                };
                LaneOverview {
                    name: lane.settings.name.clone(),
                    weight: lane.settings.weight,
                    paused: lane.settings.paused,
                    draining: !lane.listed,
                    queued_builds: queued().count() as u32,
                    running_builds: builds().filter(|build| build.started).count() as u32,
                    waiting_jobs: (lane.jobs.waiting + lane.jobs.released) as u32,
                    running_jobs: lane.jobs.running as u32,
                    entitled_share: ratio(share.entitled(), live.live as f64),
                    recent_share: ratio(busy(lane), all_busy),
                    setup_share: ratio(fade(lane.recent.setup, lane.setting_up), busy(lane)),
                    idle_s: now.seconds_since(idle),
                    wait_median_s: percentile(&waits, 0.5),
                    wait_p95_s: percentile(&waits, 0.95),
                    oldest_wait_s: queued()
                        .next()
                        .map(|b| now.seconds_since(b.outline.accepted_at)),
                }
            });
        let workers = || self.pool.workers.values();
        let pool = PoolOverview {
            workers: workers().len() as u32,
            idle: live.idle as u32,
            busy: (live.live - live.idle) as u32,
            draining: workers()
                .filter(|worker| worker.state == WorkerState::Draining)
                .count() as u32,
            permanent: workers().filter(|worker| worker.permanent).count() as u32,
            hosts: u32::try_from(self.hosts_promised()).unwrap_or(u32::MAX),
            utilisation: ratio(all_busy, fade(self.recent_capacity, workers().len())),
        };
        Overview {
            undelivered: None,
            builds: Vec::new(),
            lanes: lanes.collect(),
            pool,
        }
    }

    fn explain_builds(
        &self,
        lane: &LaneState,
        backlog: &[f64],
        hosts: u64,
        now: Timestamp,
    ) -> Vec<BuildOverview> {
        let mut waits = Vec::new();
        for (place, build) in &lane.planned {
            waits.push((place, build, self.why_jobs_wait(lane, place, build, hosts)));
        }
        let mut ahead = HashMap::new();
        for (place, build) in lane.queued.iter().filter(|(_, build)| !build.cancelled) {
            let ahead = ahead.insert((&build.owner, &build.requires), build);
            waits.push((
                place,
                build,
                Some(self.why_queued(lane, place, build, ahead)),
            ));
        }
        // Owners take turns, so the first build of each comes before the second of any.
        let mut counts = HashMap::new();
        let mut turn = |&(rank, _): &Place, build: &Build| {
            let count = counts.entry(build.owner.clone()).or_insert(0);
            *count += 1;
            let is_on = build.started && lane.settings.admission == Admission::Serial;
            (!is_on, rank.min(Rank::Arrived(0)), *count)
        };
        let waits = waits.into_iter();
        let mut waits: Vec<_> = waits.map(|(p, b, why)| (turn(p, b), b, why)).collect();
        waits.sort_by_key(|(turn, ..)| *turn);

        let (mut work_ahead, mut previous_end) = (0.0, 0.0);
        let overviews = (1..).zip(waits).map(|(position, (_, build, waits))| {
            let is_unserved = self.unserved(lane, build).is_some();
            let (work, longest) = build.remaining(now);
            let starts = match lane.settings.admission {
                _ if build.started => 0.0,
                Admission::Serial => previous_end,
                Admission::Overlap => self.time_to_serve(lane, build, work_ahead, backlog),
            };
            work_ahead += if is_unserved { 0.0 } else { work };
            previous_end = self
                .time_to_serve(lane, build, work_ahead, backlog)
                .max(starts + longest);
            let never = match waits {
                Some(Wait::Hosts { needed, max_hosts }) => needed > max_hosts,
                Some(Wait::Paused | Wait::Cancelled) => true,
                _ => is_unserved,
            };
            let left = Duration::try_from_secs_f64(previous_end)
                .ok()
                .filter(|_| !never);
            BuildOverview {
                id: build.id.clone(),
                lane: lane.settings.name.clone(),
                position,
                running_jobs: build.running.len() as u32,
                waiting_jobs: (build.waiting_count() + build.released.len()) as u32,
                waits,
                finishes_at: left.map(|left| now + left),
            }
        });
        overviews.collect()
    }

    /// The seconds until a lane has had `work`, while every lane gets its weight's share of the
    /// pool for as long as its backlog lasts. Not finite if no worker serves the lane.
    fn time_to_serve(&self, lane: &LaneState, build: &Build, work: f64, backlog: &[f64]) -> f64 {
        let per_weight = work / lane.settings.weight;
        let meanwhile = self.lanes.iter().zip(backlog);
        let served: f64 = meanwhile
            .map(|(other, &all)| all.min(per_weight * other.settings.weight))
            .sum();
        let own = self
            .pool
            .serving_any(build.requires.iter().map(|labels| lane.queue_for(labels)))
            .live
            .min(lane.cap())
            .max(build.running.len());
        (served / self.pool.all().live.max(own) as f64).max(work / own as f64)
    }

    fn why_jobs_wait(
        &self,
        lane: &LaneState,
        place: &Place,
        build: &Build,
        hosts: u64,
    ) -> Option<Wait> {
        if build.cancelled {
            return Some(Wait::Cancelled);
        }
        let Some((_, span)) = build.waiting().next() else {
            return (!build.released.is_empty()).then_some(Wait::Starting);
        };
        let needed = build.setup(&span).hosts;
        let reason = self.why_no_turn(lane, build.required_by(&span));
        let overlaps = lane.settings.admission == Admission::Overlap;
        let ahead = lane.blocker(place, build, &self.pool).filter(|_| overlaps);
        // With a worker free, a job that fits is held back only for a larger one that waits.
        let short = !self.hosts_fit(hosts, needed) || (needed > 0 && reason == Wait::Starting);
        Some(match (self.sizing.max_hosts, ahead) {
            _ if lane.settings.paused => Wait::Paused,
            _ if self.unserved(lane, build).is_some() => Wait::NoWorker,
            (Some(max_hosts), _) if short => Wait::Hosts { needed, max_hosts },
            (_, Some(ahead)) => Wait::Behind {
                build: ahead.id.clone(),
            },
            _ => reason,
        })
    }

    /// `ahead` is the queued build that has to start before it.
    fn why_queued(
        &self,
        lane: &LaneState,
        place: &Place,
        build: &Build,
        ahead: Option<&Build>,
    ) -> Wait {
        let ahead = ahead.or_else(|| lane.blocker(place, build, &self.pool));
        let lacks_labels = self
            .unserved(lane, build)
            .is_some_and(|_| self.pool.all().live > 0);
        match (ahead.map(|ahead| ahead.id.clone()), lane.settings.admission) {
            _ if lane.settings.paused => Wait::Paused,
            _ if lacks_labels => Wait::NoWorker,
            (Some(build), Admission::Serial) => Wait::Serial { build },
            (Some(build), Admission::Overlap) => Wait::Behind { build },
            (None, _) => self.why_no_turn(lane, &build.requires[0]),
        }
    }

    fn why_no_turn(&self, lane: &LaneState, requires: &Labels) -> Wait {
        let serving = self.pool.serving(lane.queue_for(requires));
        match lane.settings.max_workers {
            Some(max_workers) if lane.held() >= lane.cap() => Wait::LaneFull { max_workers },
            _ if serving.live == 0 => Wait::NoWorker,
            _ if self.room(lane, requires).idle == 0 => Wait::WorkersBusy,
            _ => Wait::Starting,
        }
    }
}
