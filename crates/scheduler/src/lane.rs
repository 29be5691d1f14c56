//! One lane's builds, in order, and the rule that admits them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::build::Build;
use crate::ids::{BuildId, Timestamp};
use crate::labels::Labels;
use crate::pool::{Pool, Queue};
use crate::settings::{Admission, Lane};

/// The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Promoted(Reverse<Timestamp>),
    Arrived(u64),
}

/// A build's place in its lane.
pub(crate) type Place = (Rank, BuildId);

/// Decides between the owners of a lane. The least goes first.
pub(crate) type Precedence = (Rank, usize, u64);

/// Someone who has builds in a lane.
#[derive(Clone, Debug, Default)]
pub(crate) struct Owner {
    builds: usize,
    /// Its released and running jobs.
    pub held: usize,
    /// Twice the pool's turn at which it last got a worker, plus one. Before that it is twice the
    /// lane's last turn, so that a newcomer passes only the owner who had that turn.
    pub last_turn: u64,
    /// Its queued builds that are not cancelled, by what they require. Only the first of each can
    /// be admitted, so a long queue costs a decision nothing.
    lines: BTreeMap<Vec<Labels>, BTreeSet<Place>>,
}

/// What a lane has of one requirement.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Wanted {
    /// The builds that have units with it.
    builds: usize,
    /// Those of them that are queued and not cancelled.
    queued: usize,
    pub waiting: usize,
    pub held: usize,
}

/// A lane's jobs, counted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub waiting: usize,
    pub released: usize,
    pub running: usize,
}

/// What a lane has had lately, for `explain`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recent {
    /// Worker seconds, fading.
    pub busy: f64,
    pub setup: f64,
    pub last_busy: Timestamp,
    /// How long its last builds waited to start.
    pub waits: VecDeque<f64>,
}

#[derive(Clone, Debug)]
pub(crate) struct LaneState {
    pub settings: Lane,
    pub listed: bool,
    pub planned: BTreeMap<Place, Build>,
    pub queued: BTreeMap<Place, Build>,
    pub owners: BTreeMap<Option<String>, Owner>,
    pub wanted: BTreeMap<Labels, Wanted>,
    pub jobs: Counts,
    pub setting_up: usize,
    /// The worker seconds that it is owed (above 0) or has had too many.
    pub lag: f64,
    /// When it last got a worker, and which turn of the whole pool that was.
    pub last_turn: (Timestamp, u64),
    /// It has had no worker since it was last empty or paused.
    pub fresh: bool,
    pub recent: Recent,
}

impl LaneState {
    pub(crate) fn new(settings: Lane, now: Timestamp) -> Self {
        Self {
            settings,
            listed: false,
            planned: BTreeMap::new(),
            queued: BTreeMap::new(),
            owners: BTreeMap::new(),
            wanted: BTreeMap::new(),
            jobs: Counts::default(),
            setting_up: 0,
            lag: 0.0,
            last_turn: (now, 0),
            fresh: true,
            recent: Recent {
                last_busy: now,
                ..Recent::default()
            },
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.planned.is_empty() && self.queued.is_empty()
    }

    pub(crate) fn build_mut(&mut self, place: &Place) -> Option<&mut Build> {
        self.planned
            .get_mut(place)
            .or_else(|| self.queued.get_mut(place))
    }

    pub(crate) fn build(&self, place: &Place) -> Option<&Build> {
        self.planned.get(place).or_else(|| self.queued.get(place))
    }

    /// Takes a build out, changes it, its place or whether it is planned, and puts it back.
    pub(crate) fn change(
        &mut self,
        place: &Place,
        change: impl FnOnce(&mut Build, &mut Place, &mut bool),
    ) {
        let mut is_planned = self.planned.contains_key(place);
        if let Some(mut build) = self.take_out(place) {
            let mut place = place.clone();
            change(&mut build, &mut place, &mut is_planned);
            self.insert(place, build, is_planned);
        }
    }

    pub(crate) fn insert(&mut self, place: Place, build: Build, is_planned: bool) {
        self.count(&place, &build, is_planned, 1);
        match is_planned {
            true => self.planned.insert(place, build),
            false => self.queued.insert(place, build),
        };
        self.forget_unused();
    }

    pub(crate) fn remove(&mut self, place: &Place) {
        self.take_out(place);
        self.forget_unused();
    }

    fn take_out(&mut self, place: &Place) -> Option<Build> {
        let planned = self.planned.remove(place);
        let is_planned = planned.is_some();
        let build = planned.or_else(|| self.queued.remove(place))?;
        self.count(place, &build, is_planned, -1);
        Some(build)
    }

    fn forget_unused(&mut self) {
        self.owners.retain(|_, owner| owner.builds > 0);
        self.wanted.retain(|_, wanted| wanted.builds > 0);
    }

    /// Adds a build to the totals by owner and by requirement, or takes it out of them.
    fn count(&mut self, place: &Place, build: &Build, is_planned: bool, sign: isize) {
        let add = |total: &mut usize, count: usize| {
            *total = total.saturating_add_signed(sign * count as isize);
        };
        let is_in_line = !is_planned && !build.cancelled;
        let newcomer = Owner {
            last_turn: 2 * self.last_turn.1,
            ..Owner::default()
        };
        let owner = self.owners.entry(build.owner.clone()).or_insert(newcomer);
        add(&mut owner.builds, 1);
        add(&mut self.jobs.waiting, build.waiting_count());
        for (requirement, labels) in build.requires.iter().enumerate() {
            let wanted = self.wanted.entry(labels.clone()).or_default();
            let (waiting, held) = build.jobs_of(requirement);
            add(&mut wanted.builds, 1);
            add(&mut wanted.queued, usize::from(is_in_line));
            add(&mut wanted.waiting, waiting);
            add(&mut wanted.held, held);
            add(&mut owner.held, held);
        }
        if is_in_line {
            let line = owner.lines.entry(build.requires.clone()).or_default();
            match sign > 0 {
                true => line.insert(place.clone()),
                false => line.remove(place),
            };
            owner.lines.retain(|_, line| !line.is_empty());
        }
    }

    pub(crate) fn queue_for<'a>(&'a self, requires: &'a Labels) -> Queue<'a> {
        let lane = &self.settings.name;
        Queue { lane, requires }
    }

    /// The queues in which it has jobs, or is going to.
    pub(crate) fn queues(&self) -> impl Iterator<Item = (Queue<'_>, &Wanted)> + Clone {
        let in_use = |(_, w): &(_, &Wanted)| w.queued + w.waiting + w.held > 0;
        let wanted = self.wanted.iter().filter(in_use);
        wanted.map(|(requires, wanted)| (self.queue_for(requires), wanted))
    }

    /// The workers that it has or has been promised.
    pub(crate) fn held(&self) -> usize {
        self.jobs.released + self.jobs.running
    }

    /// The most workers that it may be given.
    pub(crate) fn cap(&self) -> usize {
        match (self.settings.paused, self.settings.max_workers) {
            (true, _) => 0,
            (false, Some(most)) => most as usize,
            (false, None) => usize::MAX,
        }
    }

    /// The builds that are still to be planned.
    pub(crate) fn queue(&self) -> impl Iterator<Item = &Build> {
        self.queued.values().filter(|build| !build.cancelled)
    }

    /// An owner's queued builds that no other of its queued builds has to start before.
    pub(crate) fn heads<'a>(
        &'a self,
        owner: &'a Owner,
    ) -> impl Iterator<Item = (&'a Place, &'a Build)> {
        let firsts = owner.lines.values().filter_map(BTreeSet::first);
        firsts.map(|place| (place, &self.queued[place]))
    }

    /// The claim of an owner who was given `more` workers since it was last observed, and whose
    /// next build has `rank`.
    pub(crate) fn precedence(owner: &Owner, rank: Rank, more: usize) -> Precedence {
        let promoted = rank.min(Rank::Arrived(0));
        (promoted, owner.held + more, owner.last_turn)
    }

    /// The planned build that keeps a build from starting. With overlap, that is an earlier one of
    /// the same owner, and only if every worker that the build could use can take such a one's job.
    pub(crate) fn blocker(&self, place: &Place, build: &Build, pool: &Pool) -> Option<&Build> {
        if self.settings.admission == Admission::Serial {
            let mut others = self.planned.values().filter(|other| other.id != build.id);
            return others.find(|other| other.has_jobs());
        }
        if self.jobs.waiting == 0 {
            return None;
        }
        let blocker_of = |requires| {
            let queue = self.queue_for(requires);
            let mut earlier = self.planned.range(..place).map(|(_, other)| other);
            earlier.find(|other| {
                let competes = |(_, theirs)| pool.all_takers_have(queue, theirs);
                other.owner == build.owner && other.waits_for().any(competes)
            })
        };
        let mut blockers = build.requires.iter().map(blocker_of);
        blockers.try_fold(None, |first: Option<&Build>, next| {
            Some(first.or(Some(next?)))
        })?
    }

    /// The build to plan now, if any.
    pub(crate) fn admitted(&self, pool: &Pool) -> Option<&Build> {
        let heads = self.owners.values().flat_map(|owner| {
            let claim = move |(place, build): (_, _)| {
                let &(rank, _): &Place = place;
                (Self::precedence(owner, rank, 0), place, build)
            };
            self.heads(owner).map(claim)
        });
        let free = heads.filter(|(_, place, build)| self.blocker(place, build, pool).is_none());
        let first = free.min_by_key(|&(precedence, place, _)| (precedence, place));
        first
            .map(|(.., build)| build)
            .filter(|_| !self.settings.paused)
    }

    /// The queued builds with this requirement that need nothing but workers to start.
    pub(crate) fn admissible<'a>(
        &'a self,
        requires: &'a Labels,
        pool: &Pool,
    ) -> impl Iterator<Item = &'a Build> + use<'a> {
        let is_serial = self.settings.admission == Admission::Serial;
        let next = is_serial.then(|| self.admitted(pool)).flatten();
        let owners = self.owners.values().filter(move |_| !is_serial);
        let lines = owners.flat_map(|owner| &owner.lines);
        let places = lines.filter(move |(all, _)| all.contains(requires));
        let queued = places.flat_map(|(_, line)| line).map(|p| &self.queued[p]);
        queued.chain(next.filter(|build| build.requires.contains(requires)))
    }

    /// How many of the pool's workers it could use now.
    pub(crate) fn demand(&self, pool: &Pool) -> usize {
        let of_queue = |(queue, wanted): (Queue<'_>, &Wanted)| {
            let most = pool.serving(queue).live;
            let mut demand = wanted.held + wanted.waiting;
            if demand < most && wanted.queued > 0 {
                let mut queued = self.admissible(queue.requires, pool);
                while demand < most
                    && let Some(build) = queued.next()
                {
                    demand += build.outline.units as usize;
                }
            }
            demand.min(most)
        };
        let most = pool.serving_any(self.queues().map(|(queue, _)| queue)).live;
        let demand: usize = self.queues().map(of_queue).sum();
        demand.min(most).min(self.cap()).max(self.jobs.running)
    }
}
