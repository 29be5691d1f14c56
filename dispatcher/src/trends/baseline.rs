//! Which part of the history a build is compared with.

use std::collections::HashSet;

use futures::future::try_join_all;
use perflane_fleet::records::{Base, Build, Kind};
use perflane_fleet::trends::{RevisionPlace, SeriesName};
use perflane_scheduler::BuildId;

use super::SERIES_AT_ONCE;
use super::comparison::Against;
use super::measured::BuildMetrics;
use super::points::{Point, points};
use super::revision::same_revision;
use crate::{Dispatcher, Error};

/// A branch, up to a revision.
pub(super) struct Mainline {
    pub(super) branch: Option<String>,
    extent: Extent,
    /// In words.
    pub(super) name: String,
}

enum Extent {
    All,
    /// With the revision's own point.
    Through(Place),
    Before(Place),
    /// No point is known to be as old as the base.
    Nothing,
}

#[derive(Clone)]
struct Place {
    revision: String,
    at: RevisionPlace,
}

impl Mainline {
    fn new(branch: Option<String>, extent: Extent, name: impl FnOnce(&str) -> String) -> Self {
        let name = name(branch.as_deref().unwrap_or("mainline"));
        Self {
            branch,
            extent,
            name,
        }
    }

    /// A series need not have a point at the revision, as a task may not run on every commit.
    pub(super) fn part<'a>(&self, points: &'a [Point]) -> &'a [Point] {
        let (end, inclusive) = match &self.extent {
            Extent::All => return points,
            Extent::Nothing => return &[],
            Extent::Through(end) => (end, true),
            Extent::Before(end) => (end, false),
        };
        let is_earlier = |point: &Point| match point.order.zip(end.at.order) {
            Some((order, end)) => order < end,
            None => point.at < end.at.at,
        };
        let count = match points
            .iter()
            .position(|p| same_revision(&p.revision, &end.revision))
        {
            Some(own) => own + usize::from(inclusive),
            None => points
                .iter()
                .rposition(is_earlier)
                .map_or(0, |last| last + 1),
        };
        &points[..count]
    }
}

/// What is known of a project's history while one build is compared.
pub(super) struct Project<'a> {
    pub(super) dispatcher: &'a Dispatcher,
    pub(super) build: &'a Build,
    pub(super) ours: &'a BuildMetrics,
    pub(super) series: Vec<SeriesName>,
    pub(super) excluded: HashSet<BuildId>,
}

impl Project<'_> {
    /// A patch is compared with mainline at its base, and any other build with what came before it.
    pub(super) async fn mainline(&self, against: &Against) -> Result<Mainline, Error> {
        let (origin, base) = (&self.build.origin, &self.ours.detail.base);
        if origin.kind != Some(Kind::Patch) && against.base.is_none() && against.branch.is_none() {
            return Ok(before(self.build));
        }
        let branches = self.branches(against)?;
        if let Some(revision) = &against.base {
            let found = self.first_measured(&branches, &[revision]).await?;
            let (_, place) =
                found.ok_or_else(|| Error::not_found("measured revision", revision))?;
            return Ok(at(place));
        }
        // A checkout that only guessed its base may itself be at a measured commit of its branch.
        if let (Some(own), Some(_), None, None) = (
            &origin.revision,
            &origin.branch,
            &base.branch,
            &against.branch,
        ) && !base.ancestors.is_empty()
            && let Some((_, place)) = self
                .first_measured(std::slice::from_ref(&origin.branch), &[own])
                .await?
        {
            return Ok(at(place));
        }
        let wanted = base.revision.as_ref().or(origin.revision.as_ref());
        let revisions: Vec<_> = wanted.into_iter().chain(&base.ancestors).collect();
        let likeliest = branches.first().cloned().unwrap_or(base.branch.clone());
        Ok(
            match (self.first_measured(&branches, &revisions).await?, wanted) {
                (Some((0, place)), _) => at(place),
                (Some((distance, place)), _) => {
                    let mut mainline = at(place);
                    mainline.name +=
                        &format!(", {distance} commit(s) before the base {}", revisions[0]);
                    mainline
                }
                (None, Some(wanted)) if base.revision.is_some() && against.branch.is_none() => {
                    let name =
                        |line: &str| format!("{line}, which has no results at the base {wanted}");
                    Mainline::new(likeliest, Extent::Nothing, name)
                }
                (None, Some(wanted)) => {
                    let name = |line: &str| {
                        format!("the latest of {line}, which has no results at {wanted}")
                    };
                    Mainline::new(likeliest, Extent::All, name)
                }
                (None, None) => Mainline::new(likeliest, Extent::All, |line| {
                    format!("the latest of {line}")
                }),
            },
        )
    }

    /// The branches that may be mainline, the likeliest first.
    fn branches(&self, against: &Against) -> Result<Vec<Option<String>>, Error> {
        let mut branches: Vec<_> = self.series.iter().map(|name| name.branch.clone()).collect();
        branches.sort();
        branches.dedup();
        match &against.branch {
            Some(branch) if !branches.contains(&against.branch) => {
                Err(Error::not_found("measured branch", branch))
            }
            Some(_) => Ok(vec![against.branch.clone()]),
            None if against.base.is_some() => Ok(ranked(branches, &self.ours.detail.base.branch)),
            None => Ok(candidates(
                branches,
                &self.build.origin.branch,
                &self.ours.detail.base,
            )),
        }
    }

    /// On the first of `branches` that has any of `revisions`: the first of those, and its number.
    async fn first_measured(
        &self,
        branches: &[Option<String>],
        revisions: &[&String],
    ) -> Result<Option<(usize, Place)>, Error> {
        for branch in branches.iter().filter(|_| !revisions.is_empty()) {
            let places = self.places(branch).await?;
            for (number, revision) in revisions.iter().enumerate() {
                if let Some(place) = the_one(&places, revision)? {
                    return Ok(Some((number, place.clone())));
                }
            }
            let project = &self.build.origin.project;
            let noted = self
                .dispatcher
                .fleet
                .revision_place(project, revisions[0])
                .await?;
            if let Some(at) = noted.filter(|noted| noted.branch == *branch) {
                let revision = revisions[0].clone();
                return Ok(Some((0, Place { revision, at })));
            }
        }
        Ok(None)
    }

    /// The revisions measured on a branch. Reading every series would cost too much, so this reads
    /// some of the build's own, and one of each task.
    async fn places(&self, branch: &Option<String>) -> Result<Vec<Place>, Error> {
        let there = || self.series.iter().filter(|name| name.branch == *branch);
        let mut tasks = HashSet::new();
        let own = there()
            .filter(|name| self.is_measured(name))
            .take(SERIES_AT_ONCE);
        let others = there().filter(|name| tasks.insert((&name.variant, &name.task)));
        let ids: Vec<_> = own.chain(others).map(SeriesName::id).collect();
        let (mut places, mut seen) = (Vec::new(), HashSet::new());
        for ids in ids.chunks(SERIES_AT_ONCE) {
            let logs =
                try_join_all(ids.iter().map(|id| self.dispatcher.fleet.measurements(id))).await?;
            let all = logs.into_iter().flat_map(points);
            places.extend(
                all.filter(|point| seen.insert(point.revision.clone()))
                    .map(|point| Place {
                        at: RevisionPlace {
                            branch: branch.clone(),
                            order: point.order,
                            at: point.at,
                        },
                        revision: point.revision,
                    }),
            );
        }
        Ok(places)
    }

    /// Whether the build has this metric, whatever its branch.
    pub(super) fn is_measured(&self, name: &SeriesName) -> bool {
        let branch = self.build.origin.branch.clone();
        self.ours.measured.contains_key(&SeriesName {
            branch,
            ..name.clone()
        })
    }
}

fn the_one<'a>(places: &'a [Place], revision: &str) -> Result<Option<&'a Place>, Error> {
    let matching = || {
        places
            .iter()
            .filter(|place| same_revision(&place.revision, revision))
    };
    let Some(longest) = matching().max_by_key(|place| place.revision.len()) else {
        return Ok(None);
    };
    match matching().find(|place| !same_revision(&place.revision, &longest.revision)) {
        Some(other) => Err(Error::Request(format!(
            "`{revision}` may be {} or {}; give more digits",
            longest.revision, other.revision
        ))),
        None => Ok(Some(longest)),
    }
}

fn at(place: Place) -> Mainline {
    let (branch, revision) = (place.at.branch.clone(), place.revision.clone());
    Mainline::new(branch, Extent::Through(place), |line| {
        format!("{line} at {revision}")
    })
}

fn before(build: &Build) -> Mainline {
    let (origin, branch) = (&build.origin, build.origin.branch.clone());
    let revision = origin.revision.clone().unwrap_or(build.id.to_string());
    let end = Place {
        revision: revision.clone(),
        at: RevisionPlace {
            branch: branch.clone(),
            order: origin.order,
            at: build.accepted_at,
        },
    };
    Mainline::new(branch, Extent::Before(end), |line| {
        format!("{line} before {revision}")
    })
}

/// A patch that names its base branch is compared with no other named branch. One that found its
/// base in a checkout forked from the default branch, so a release branch will not do for it.
fn candidates(
    branches: Vec<Option<String>>,
    own: &Option<String>,
    base: &Base,
) -> Vec<Option<String>> {
    let mut branches = ranked(branches, if base.is_empty() { own } else { &base.branch });
    if base.branch.is_some() {
        branches.retain(|branch| *branch == base.branch || branch.is_none());
        branches.truncate(1);
    } else if !base.ancestors.is_empty() {
        branches.retain(|branch| !branch.as_deref().is_some_and(is_release));
    }
    branches
}

fn ranked(mut branches: Vec<Option<String>>, first: &Option<String>) -> Vec<Option<String>> {
    branches.sort_by_key(|branch| match branch.as_deref() {
        Some(_) if branch == first => 0,
        Some("main" | "master") => 1,
        Some("trunk" | "develop") => 2,
        None => 3,
        Some(name) if !is_release(name) => 4,
        Some(_) => 5,
    });
    branches
}

/// Such as `release/2.0`, `stable-7`, `v8.0` and `2.x`.
fn is_release(branch: &str) -> bool {
    let version = branch.strip_prefix('v').unwrap_or(branch);
    let is_version = version.starts_with(|c: char| c.is_ascii_digit()) && version.contains('.');
    is_version
        || ["release", "rel-", "rel/", "stable", "maint", "hotfix"]
            .iter()
            .any(|start| branch.starts_with(start))
}
