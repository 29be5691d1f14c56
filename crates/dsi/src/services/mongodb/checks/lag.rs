//! Finds the episodes in which a secondary fell behind its primary.

use std::collections::BTreeMap;

use super::rules::members;
use crate::reports::evidence::{Windows, clock};
use crate::services::mongodb::ftdc::Chunk;

const OPENS_MS: i64 = 15_000;
const CLOSES_MS: i64 = 2_000;
const PRIMARY: i64 = 1;
const MAX_EPISODES: usize = 1000;

pub(crate) struct Episode {
    pub(crate) member: u8,
    pub(crate) start_ms: i64,
    pub(crate) worst_ms: i64,
    /// When the member caught up, if it did.
    pub(crate) end_ms: Option<i64>,
}

/// What the previous sample said of one member.
struct Track {
    time: i64,
    lag: i64,
    /// The position of its open episode.
    open: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Lag {
    primary: Option<u8>,
    tracks: BTreeMap<u8, Track>,
    pub(crate) episodes: Vec<Episode>,
}

impl Lag {
    /// Takes in a chunk, unless it lacks one steady primary.
    pub(crate) fn observe(
        &mut self,
        chunk: &Chunk,
        times: &[i64],
        windows: &Windows,
    ) -> Option<()> {
        let (primary, _) = members(chunk, "state")
            .into_iter()
            .find(|(_, states)| states.iter().all(|state| *state == PRIMARY))?;
        let mut applied = members(chunk, "optimeDate");
        let newest = applied.remove(&primary)?;
        if self.primary.replace(primary) != Some(primary) {
            self.tracks
                .retain(|member, track| *member != primary && track.open.is_some());
        }
        for (member, applied) in applied {
            for ((&time, newest), applied) in times.iter().zip(newest).zip(applied) {
                self.step(
                    member,
                    time,
                    newest.saturating_sub(*applied),
                    windows.contain(time),
                );
            }
        }
        Some(())
    }

    fn step(&mut self, member: u8, time: i64, raw: i64, in_test: bool) {
        let track = self.tracks.entry(member).or_insert(Track {
            time,
            lag: 0,
            open: None,
        });
        let elapsed = time.saturating_sub(track.time);
        // After an idle period the first write looks like a jump, but lag grows no faster than
        // time.
        let lag = raw.min(track.lag.saturating_add(elapsed));
        let is_real = lag.saturating_sub(track.lag) < elapsed;
        let has_room = self.episodes.len() < MAX_EPISODES;
        match track.open.map(|position| &mut self.episodes[position]) {
            Some(episode) if raw < CLOSES_MS => (episode.end_ms, track.open) = (Some(time), None),
            Some(episode) => episode.worst_ms = episode.worst_ms.max(lag),
            None if in_test && is_real && lag > OPENS_MS && has_room => {
                track.open = Some(self.episodes.len());
                self.episodes.push(Episode {
                    member,
                    start_ms: time,
                    worst_ms: lag,
                    end_ms: None,
                });
            }
            None => {}
        }
        (track.time, track.lag) = (time, lag);
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = String> {
        self.episodes.iter().map(|Episode { member, start_ms, worst_ms, end_ms }| {
            let end = end_ms.map_or_else(|| "never caught up".to_owned(), |end| format!("caught up at {}", clock(end)));
            format!("ftdc_replica_lag_check: member {member} fell behind at {}, by up to {} s, and {end}", clock(*start_ms), worst_ms / 1000)
        })
    }
}
