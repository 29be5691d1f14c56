//! The turns within one lane during one decision: which owner is next, and what it has to offer.

use std::collections::{BTreeMap, VecDeque};

use crate::build::{Build, Span};
use crate::labels::Labels;
use crate::lane::{LaneState, Owner, Place, Rank};
use crate::pool::Pool;
use crate::settings::Admission;

/// What a build could do with workers that have `requires`.
pub(crate) struct Offer<'a> {
    rank: Rank,
    pub build: &'a Build,
    pub requires: &'a Labels,
    /// None if the build is still to be planned.
    pub jobs: Option<Jobs<'a>>,
}

/// Waiting jobs, taken from their build only as far as they are needed.
pub(crate) struct Jobs<'a> {
    pub rest: Box<dyn Iterator<Item = (u32, Span)> + 'a>,
    pub front: Vec<(u32, Span)>,
}

pub(crate) struct OwnerTurn<'a> {
    owner: &'a Owner,
    /// The workers that this decision has given it.
    pub given: usize,
    /// One of its jobs waits for hosts, so the builds behind that are not admitted.
    pub lacks_hosts: bool,
    /// The first is tried first.
    pub offers: VecDeque<Offer<'a>>,
}

pub(crate) struct Turns<'a>(Vec<OwnerTurn<'a>>);

impl<'a> Turns<'a> {
    pub(crate) fn of(lane: &'a LaneState, pool: &Pool) -> Self {
        let mut offers: BTreeMap<_, Vec<Offer<'a>>> = BTreeMap::new();
        for (&(rank, _), build) in &lane.planned {
            for (requirement, requires) in build.waits_for() {
                let jobs = Some(Jobs {
                    rest: Box::new(build.waiting_for(requirement)),
                    front: Vec::new(),
                });
                offers.entry(&build.owner).or_default().push(Offer {
                    rank,
                    build,
                    requires,
                    jobs,
                });
            }
        }
        let is_serial = lane.settings.admission == Admission::Serial;
        let next = is_serial.then(|| lane.admitted(pool)).flatten();
        let may_start = |(_, build): &(&Place, &Build)| {
            !is_serial || next.is_some_and(|next| next.id == build.id)
        };
        let turn = |(name, owner)| {
            let mut offers = offers.remove(name).unwrap_or_default();
            for (&(rank, _), build) in lane.heads(owner).filter(may_start) {
                offers.extend(build.requires.iter().map(|requires| Offer {
                    rank,
                    build,
                    requires,
                    jobs: None,
                }));
            }
            offers.sort_by_key(|offer| (offer.rank, &offer.build.id));
            OwnerTurn {
                owner,
                given: 0,
                lacks_hosts: false,
                offers: offers.into(),
            }
        };
        Self(lane.owners.iter().map(turn).collect())
    }

    /// None once no owner has an offer left.
    pub(crate) fn next(&mut self) -> Option<&mut OwnerTurn<'a>> {
        let claims = self.0.iter_mut().filter_map(|turn| {
            let rank = turn.offers.front()?.rank;
            Some((
                (LaneState::precedence(turn.owner, rank, turn.given), rank),
                turn,
            ))
        });
        claims.min_by_key(|(claim, _)| *claim).map(|(_, turn)| turn)
    }

    pub(crate) fn any_lacks_hosts(&self) -> bool {
        self.0.iter().any(|turn| turn.lacks_hosts)
    }
}
