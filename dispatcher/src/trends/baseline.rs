//! Which part of the history a build is compared with.

use perflane_fleet::records::{Build, Kind};
use perflane_fleet::trends::RevisionPlace;

use super::compare::Against;
use super::points::Point;
use crate::{Dispatcher, Error};

/// A branch, up to a revision.
pub(super) struct Mainline {
    pub(super) branch: Option<String>,
    /// None for all of the branch.
    end: Option<End>,
    /// In words.
    pub(super) name: String,
}

struct End {
    revision: String,
    place: RevisionPlace,
    /// Whether the revision's own point counts.
    inclusive: bool,
}

impl Mainline {
    /// A series need not have a point at the revision, as a task may not run on every commit.
    pub(super) fn part<'a>(&self, points: &'a [Point]) -> &'a [Point] {
        let Some(end) = &self.end else {
            return points;
        };
        let is_earlier = |point: &Point| match point.order.zip(end.place.order) {
            Some((order, end)) => order < end,
            None => point.at < end.place.at,
        };
        let count = match points.iter().position(|p| p.revision == end.revision) {
            Some(own) => own + usize::from(end.inclusive),
            None => points
                .iter()
                .rposition(is_earlier)
                .map_or(0, |last| last + 1),
        };
        &points[..count]
    }
}

impl Dispatcher {
    /// A patch's revision is its base. Any other build is compared with what came before it.
    pub(super) async fn mainline(
        &self,
        build: &Build,
        against: &Against,
    ) -> Result<Mainline, Error> {
        let origin = &build.origin;
        if origin.kind != Some(Kind::Patch) && against.base.is_none() && against.branch.is_none() {
            return Ok(before(build));
        }
        let base = against.base.as_ref().or(origin.revision.as_ref());
        let mut end = None;
        if let Some(revision) = base.cloned() {
            let place = self.fleet.revision_place(&origin.project, &revision);
            let inclusive = true;
            end = place.await?.map(|place| End {
                revision,
                place,
                inclusive,
            });
        }
        if let (Some(revision), None) = (&against.base, &end) {
            return Err(Error::not_found("measured revision", revision));
        }
        let branches = self.fleet.trend_branches(&origin.project).await?;
        let branch = match (&against.branch, &end) {
            (Some(branch), _) if !branches.contains(&against.branch) => {
                return Err(Error::not_found("measured branch", branch));
            }
            (Some(_), _) => against.branch.clone(),
            (None, Some(end)) => end.place.branch.clone(),
            (None, None) => likeliest(branches, &origin.branch),
        };
        let end = end.filter(|end| against.base.is_some() || end.place.branch == branch);
        let line = branch.as_deref().unwrap_or("mainline");
        let name = match (base, &end) {
            (_, Some(end)) => format!("{line} at {}", end.revision),
            (Some(base), None) => format!("the latest of {line}, which has no results at {base}"),
            (None, None) => format!("the latest of {line}"),
        };
        Ok(Mainline { branch, end, name })
    }
}

fn before(build: &Build) -> Mainline {
    let (origin, branch) = (&build.origin, build.origin.branch.clone());
    let revision = origin.revision.clone().unwrap_or(build.id.to_string());
    let line = branch.as_deref().unwrap_or("mainline");
    Mainline {
        name: format!("{line} before {revision}"),
        end: Some(End {
            revision,
            place: RevisionPlace {
                branch: branch.clone(),
                order: origin.order,
                at: build.accepted_at,
            },
            inclusive: false,
        }),
        branch,
    }
}

/// The branch that a patch of an unknown base most likely came from.
fn likeliest(branches: Vec<Option<String>>, own: &Option<String>) -> Option<String> {
    let rank = |branch: &Option<String>| match branch.as_deref() {
        Some(_) if branch == own => 0,
        Some("main" | "master") => 1,
        None => 2,
        Some(_) => 3,
    };
    branches.into_iter().min_by_key(rank).flatten()
}
