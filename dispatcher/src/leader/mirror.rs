//! The leader's copy of the open records, and the scheduler that is fed from it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use perflane_fleet::lanes::LanesInForce;
use perflane_fleet::records::{Activity, Build, Job, JobState, Task, Worker};
use perflane_fleet::{Change, Error, Fleet, Layout, Seen, now};
use perflane_scheduler::{self as scheduler, BuildId, Event, JobId, Scheduler, WorkerId};

pub(super) struct Mirror {
    fleet: Fleet,
    pub(super) scheduler: Scheduler,
    pub(super) lanes: Option<Seen<LanesInForce>>,
    pub(super) builds: BTreeMap<BuildId, OpenBuild>,
    pub(super) workers: HashSet<WorkerId>,
    /// Builds that have not yet had their chance to supersede older ones.
    pub(super) arrived: Vec<BuildId>,
    /// Builds whose journal has grown since it was last absorbed.
    pub(super) unabsorbed: HashSet<BuildId>,
}

pub(super) struct OpenBuild {
    pub(super) record: Seen<Build>,
    pub(super) jobs: HashMap<u32, Seen<Job>>,
    layout: Option<Layout>,
    tasks: Option<Arc<[Task]>>,
}

impl Mirror {
    pub(super) async fn load(fleet: Fleet) -> Result<Self, Error> {
        let mut mirror = Self {
            fleet: fleet.clone(),
            scheduler: Scheduler::new(),
            lanes: None,
            builds: BTreeMap::new(),
            workers: HashSet::new(),
            arrived: Vec::new(),
            unabsorbed: HashSet::new(),
        };
        mirror.apply(Change::Lanes).await?;
        for worker in fleet.workers().await? {
            mirror.put_worker(worker);
        }
        for build in fleet.open_builds().await? {
            let (id, planned) = (build.id.clone(), build.planned_at.is_some());
            mirror.put_build(build).await?;
            if planned {
                for job in fleet.jobs(&id).await? {
                    mirror.put_job(job);
                }
                mirror.unabsorbed.insert(id);
            }
        }
        Ok(mirror)
    }

    pub(super) fn job(&self, id: &JobId) -> Option<&Seen<Job>> {
        self.builds.get(&id.build)?.jobs.get(&id.start)
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &Seen<Job>> {
        self.builds.values().flat_map(|build| build.jobs.values())
    }

    /// Read once, and not before they are needed: most open builds are only waiting.
    pub(super) async fn tasks(&mut self, id: &BuildId) -> Result<Arc<[Task]>, Error> {
        let Some(build) = self.builds.get_mut(id) else {
            return Ok(Arc::default());
        };
        let tasks = match build.tasks.take() {
            Some(tasks) => tasks,
            None => self.fleet.inputs(id).await?.tasks.into(),
        };
        Ok(Arc::clone(build.tasks.insert(tasks)))
    }

    fn observe(&mut self, event: Event) {
        self.scheduler.observe(event, now());
    }

    pub(super) async fn apply(&mut self, change: Change) -> Result<(), Error> {
        match change {
            Change::Lanes => {
                self.lanes = self.fleet.lanes().await?;
                if let Some(file) = self.lanes.as_ref().map(|lanes| &lanes.settings) {
                    self.observe(Event::Lanes(file.lanes.clone(), file.scaling.sizing()));
                }
            }
            Change::Build(build) => self.put_build(*build).await?,
            Change::Job(job) => self.put_job(job),
            Change::JobGone(id) => {
                if let Some(build) = self.builds.get_mut(&id.build) {
                    build.jobs.remove(&id.start);
                    self.unabsorbed.insert(id.build.clone());
                    self.observe(Event::JobGone(id));
                }
            }
            Change::Ran {
                job,
                position,
                took,
            } => {
                self.unabsorbed.insert(job.build.clone());
                self.observe(Event::Ran {
                    build: job.build,
                    position,
                    took,
                });
            }
            Change::SetUp { job, took } => {
                if let Some(cluster) = self.cluster_of(&job) {
                    self.observe(Event::SetUp {
                        build: job.build,
                        cluster,
                        took,
                    });
                }
            }
            Change::Worker(worker) => self.put_worker(worker),
            Change::WorkerGone(id) => {
                self.workers.remove(&id);
                self.observe(Event::WorkerGone(id));
            }
        }
        Ok(())
    }

    fn cluster_of(&self, job: &JobId) -> Option<scheduler::ClusterKey> {
        let layout = self.builds.get(&job.build)?.layout.as_ref()?;
        let group = layout.positions.get(job.start as usize)?.group;
        Some(layout.groups.get(group as usize)?.cluster.clone())
    }

    async fn put_build(&mut self, record: Seen<Build>) -> Result<(), Error> {
        let id = record.id.clone();
        if record.ended.is_some() {
            self.builds.remove(&id);
            self.observe(Event::BuildGone(id));
            return Ok(());
        }
        let mut build = match self.builds.remove(&id) {
            Some(known) => OpenBuild { record, ..known },
            None => self.admit(record),
        };
        if build.record.planned_at.is_some() && build.layout.is_none() {
            build.layout = self.fleet.layout(&id).await?;
            if let Some(Layout { positions, groups }) = build.layout.clone() {
                self.observe(Event::Planned {
                    build: id.clone(),
                    positions,
                    groups,
                });
            }
        }
        if build.record.cancelled.is_some() {
            self.observe(Event::BuildCancelled(id.clone()));
        }
        self.builds.insert(id, build);
        Ok(())
    }

    fn admit(&mut self, record: Seen<Build>) -> OpenBuild {
        self.arrived.push(record.id.clone());
        self.observe(Event::Build {
            id: record.id.clone(),
            lane: record.lane.clone(),
            order: record.accepted_at.0,
            accepted_at: record.accepted_at,
            units: record.units,
            work: record.work.estimated,
            unknown: record.work.unknown,
            longest: record.work.longest,
        });
        OpenBuild {
            record,
            jobs: HashMap::new(),
            layout: None,
            tasks: None,
        }
    }

    fn put_job(&mut self, job: Seen<Job>) {
        let Some(build) = self.builds.get_mut(&job.id.build) else {
            return;
        };
        let state = match &job.state {
            JobState::Waiting => scheduler::JobState::Waiting,
            JobState::Released(_) => scheduler::JobState::Released,
            JobState::Claimed(holder) => scheduler::JobState::Claimed {
                worker: holder.worker.clone(),
                since: holder.since,
                setting_up: holder.setting_up,
            },
        };
        let event = Event::Job {
            id: job.id.clone(),
            next: job.next,
            end: job.end,
            state,
        };
        build.jobs.insert(job.id.start, job);
        self.observe(event);
    }

    fn put_worker(&mut self, worker: Worker) {
        self.workers.insert(worker.id.clone());
        self.observe(Event::Worker {
            id: worker.id,
            only: worker.only,
            permanent: worker.permanent,
            warm: worker.warm,
            state: match worker.activity {
                Activity::Idle => scheduler::WorkerState::Idle,
                Activity::Busy(_) | Activity::Resting => scheduler::WorkerState::Busy,
                Activity::Draining => scheduler::WorkerState::Draining,
            },
        });
    }
}
