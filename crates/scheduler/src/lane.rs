//! One lane's builds, in order, and the rule that admits them.

use std::collections::{BTreeMap, VecDeque};

use crate::build::Build;
use crate::ids::{BuildId, Timestamp};
use crate::overview::Wait;
use crate::settings::{Admission, Lane};

/// A build's place in its lane.
pub(crate) type Place = (u64, BuildId);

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
    /// Kept apart from `queued` so that a long queue costs a decision nothing.
    pub planned: BTreeMap<Place, Build>,
    pub queued: BTreeMap<Place, Build>,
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

    /// The planned build that keeps the queue from being admitted.
    fn blocker(&self) -> Option<&Build> {
        let mut planned = self.planned.values();
        match self.settings.admission {
            Admission::Serial => planned.find(|build| build.has_jobs()),
            Admission::Overlap if self.jobs.waiting == 0 => None,
            Admission::Overlap => planned.find(|build| build.waiting_count() > 0),
        }
    }

    /// The build to plan now, if any.
    pub(crate) fn admitted(&self) -> Option<&Build> {
        self.queue()
            .next()
            .filter(|_| !self.settings.paused && self.blocker().is_none())
    }

    /// What holds back a queued build that comes after `ahead` in the queue.
    pub(crate) fn holds_back(&self, ahead: Option<&Build>) -> Option<Wait> {
        if self.settings.paused {
            return Some(Wait::Paused);
        }
        let build = ahead.or_else(|| self.blocker())?.id.clone();
        Some(match self.settings.admission {
            Admission::Serial => Wait::Serial { build },
            Admission::Overlap => Wait::Behind { build },
        })
    }

    /// The queued builds that need nothing but workers to start.
    pub(crate) fn admissible(&self) -> impl Iterator<Item = &Build> {
        self.queue().take(match self.settings.admission {
            Admission::Serial => usize::from(self.admitted().is_some()),
            Admission::Overlap => usize::MAX,
        })
    }

    /// How many workers it could use now, counted no further than `most`.
    pub(crate) fn demand(&self, most: usize) -> usize {
        let most = most.min(self.cap());
        let mut demand = self.held() + self.jobs.waiting;
        let mut queue = self.admissible();
        while demand < most
            && let Some(build) = queue.next()
        {
            demand += build.outline.units as usize;
        }
        demand.min(most).max(self.jobs.running)
    }
}
