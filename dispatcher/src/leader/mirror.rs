//! The leader's copy of the open records, and the scheduler that is fed from it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use perflane_fleet::lanes::LanesInForce;
use perflane_fleet::records::{Activity, Build, Features, Job, JobQueue, JobState, Task, Worker};
use perflane_fleet::{Error, Layout, Lead, Seen, StoreEvent, now};
use perflane_scheduler::{self as scheduler, BuildId, Event, JobId, Scheduler, WorkerId};

pub(super) struct Mirror {
    pub(super) lead: Lead,
    pub(super) scheduler: Scheduler,
    pub(super) lanes: Option<Seen<LanesInForce>>,
    pub(super) builds: BTreeMap<BuildId, OpenBuild>,
    pub(super) workers: HashMap<WorkerId, KnownWorker>,
    /// The queues of jobs with needs that this leader has listed for the workers.
    pub(super) listed_queues: HashSet<JobQueue>,
    /// Builds that have not yet been checked for superseding older ones.
    pub(super) arrived: Vec<BuildId>,
    /// Builds whose journal has entries that are not yet in their tally.
    pub(super) uncounted: HashSet<BuildId>,
}

pub(super) struct OpenBuild {
    pub(super) record: Seen<Build>,
    pub(super) jobs: HashMap<u32, Seen<Job>>,
    layout: Option<Layout>,
    tasks: Option<Arc<[Task]>>,
    /// Read with `tasks`, which is before the build is planned. Empty until then.
    pub(super) needs: Features,
    /// The scheduler releases and cuts none of its jobs, and admits the builds behind it unless
    /// the lane is serial.
    pub(super) suspended: bool,
}

pub(super) struct KnownWorker {
    pub(super) record: Worker,
    /// None until a build has needs.
    pub(super) features: Option<Features>,
}

impl Mirror {
    pub(super) async fn load(lead: Lead) -> Result<Self, Error> {
        let fleet = lead.fleet().clone();
        let mut mirror = Self {
            lead,
            scheduler: Scheduler::new(),
            lanes: None,
            builds: BTreeMap::new(),
            workers: HashMap::new(),
            listed_queues: HashSet::new(),
            arrived: Vec::new(),
            uncounted: HashSet::new(),
        };
        mirror.apply(StoreEvent::Lanes).await?;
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
                mirror.uncounted.insert(id);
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

    /// None if the job's build has ended.
    pub(super) fn queue_of(&self, job: &Job) -> Option<JobQueue> {
        let build = self.builds.get(&job.id.build)?;
        Some(JobQueue::new(job.lane.clone(), build.needs.clone()))
    }

    /// Read once, and not before they are needed: most open builds are only waiting.
    pub(super) async fn tasks(&mut self, id: &BuildId) -> Result<Arc<[Task]>, Error> {
        let Some(build) = self.builds.get_mut(id) else {
            return Ok(Arc::default());
        };
        let tasks = match build.tasks.take() {
            Some(tasks) => tasks,
            None => {
                if build.record.planned_at.is_none() {
                    self.lead.complete_retry(&build.record).await?;
                }
                let (tasks, needs) = self.lead.fleet().tasks_and_needs(id).await?;
                build.needs = needs;
                tasks.into()
            }
        };
        Ok(Arc::clone(build.tasks.insert(tasks)))
    }

    fn observe(&mut self, event: Event) {
        self.scheduler.observe(event, now());
    }

    pub(super) async fn apply(&mut self, change: StoreEvent) -> Result<(), Error> {
        match change {
            StoreEvent::Lanes => {
                self.lanes = self.lead.fleet().lanes().await?;
                if let Some(file) = self.lanes.as_ref().map(|lanes| &lanes.settings) {
                    self.observe(Event::Lanes(file.lanes.clone(), file.scaling.sizing()));
                }
            }
            StoreEvent::Build(build) => self.put_build(*build).await?,
            StoreEvent::Job(job) => self.put_job(job),
            StoreEvent::JobGone(id) => {
                if let Some(build) = self.builds.get_mut(&id.build) {
                    build.jobs.remove(&id.start);
                    self.uncounted.insert(id.build.clone());
                    self.observe(Event::JobGone(id));
                }
            }
            StoreEvent::Ran {
                job,
                position,
                took,
            } => {
                self.uncounted.insert(job.build.clone());
                self.observe(Event::Ran {
                    build: job.build,
                    position,
                    took,
                });
            }
            StoreEvent::SetUp { job, took } => {
                if let Some(cluster) = self.cluster_of(&job) {
                    self.observe(Event::SetUp {
                        build: job.build,
                        cluster,
                        took,
                    });
                }
            }
            StoreEvent::Worker(worker) => self.put_worker(worker),
            StoreEvent::WorkerGone(id) => {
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
        let is_newly_planned = build.record.planned_at.is_some() && build.layout.is_none();
        if is_newly_planned {
            build.layout = self.lead.fleet().layout(&id).await?;
            if let Some(event) = planned_event(&build) {
                self.observe(event);
            }
        }
        if build.record.cancelled.is_some() {
            self.observe(Event::BuildCancelled(id.clone()));
        }
        self.builds.insert(id.clone(), build);
        if is_newly_planned {
            self.prepare_queue(&id).await?;
        }
        Ok(())
    }

    /// Reads a planned build's needs, and lists its queue if it has any.
    async fn prepare_queue(&mut self, id: &BuildId) -> Result<(), Error> {
        match self.tasks(id).await {
            // The build has ended since, or else the first worker that claims a job cancels it.
            Err(Error::Missing { .. } | Error::Unreadable { .. }) => return Ok(()),
            tasks => tasks?,
        };
        let build = &self.builds[id];
        let queue = JobQueue::new(build.record.lane.clone(), build.needs.clone());
        if !queue.needs.is_empty() && !self.listed_queues.contains(&queue) {
            self.lead.list_queue(&queue).await?;
            self.listed_queues.insert(queue);
        }
        Ok(())
    }

    fn admit(&mut self, record: Seen<Build>) -> OpenBuild {
        self.arrived.push(record.id.clone());
        self.observe(build_event(&record));
        OpenBuild {
            record,
            jobs: HashMap::new(),
            layout: None,
            tasks: None,
            needs: Features::default(),
            suspended: false,
        }
    }

    /// The scheduler treats a cancelled build just as a suspended one must be treated. It cannot
    /// undo a cancel, so to resume the build it is made to forget it and observe it again.
    pub(super) fn set_suspended(&mut self, id: &BuildId, suspended: bool) {
        let Some(build) = self.builds.get_mut(id) else {
            return;
        };
        build.suspended = suspended;
        if suspended {
            return self.observe(Event::BuildCancelled(id.clone()));
        }
        let mut events = vec![Event::BuildGone(id.clone()), build_event(&build.record)];
        events.extend(planned_event(build));
        events.extend(build.jobs.values().map(|job| job_event(job)));
        events.into_iter().for_each(|event| self.observe(event));
    }

    fn put_job(&mut self, job: Seen<Job>) {
        if let Some(build) = self.builds.get_mut(&job.id.build) {
            let event = job_event(&job);
            build.jobs.insert(job.id.start, job);
            self.observe(event);
        }
    }

    fn put_worker(&mut self, worker: Worker) {
        let features = self.workers.remove(&worker.id).and_then(|old| old.features);
        let record = worker.clone();
        self.workers
            .insert(worker.id.clone(), KnownWorker { record, features });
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

fn build_event(record: &Build) -> Event {
    Event::Build {
        id: record.id.clone(),
        lane: record.lane.clone(),
        order: record.accepted_at.0,
        accepted_at: record.accepted_at,
        units: record.units,
        work: record.work.estimated,
        unknown: record.work.unknown,
        longest: record.work.longest,
    }
}

fn planned_event(build: &OpenBuild) -> Option<Event> {
    let Layout { positions, groups } = build.layout.clone()?;
    Some(Event::Planned {
        build: build.record.id.clone(),
        positions,
        groups,
    })
}

fn job_event(job: &Job) -> Event {
    let state = match &job.state {
        JobState::Waiting => scheduler::JobState::Waiting,
        JobState::Released(_) => scheduler::JobState::Released,
        JobState::Claimed(holder) => scheduler::JobState::Claimed {
            worker: holder.worker.clone(),
            since: holder.since,
            setting_up: holder.setting_up,
        },
    };
    Event::Job {
        id: job.id.clone(),
        next: job.next,
        end: job.end,
        state,
    }
}
