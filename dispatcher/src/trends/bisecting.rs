//! What bisections take from the trends: new regressions, and the points around each.

use std::collections::HashMap;
use std::time::Duration;

use perflane_fleet::records::{BisectionId, Build};
use perflane_fleet::trends::TriageState;
use perflane_fleet::{Fleet, Seen, Update, now};

use super::announce::listeners;
use super::views::{ChangeView, Point};
use crate::bisection::{Bisection, Trend, Wanted, listeners_key};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

/// One commit can move thousands of metrics, and the largest of them name it as well as all.
const MOST_BISECTED_PER_BUILD: usize = 20;
/// The most points that stand for a level.
const LEVEL_POINTS: usize = 30;

/// A change that can be bisected.
pub(crate) struct Regression {
    pub(crate) change: ChangeView,
    /// Those of the new level, oldest first.
    pub(crate) builds: Vec<String>,
    pub(crate) trend: Trend,
}

impl Regression {
    /// Why it is no longer worth bisecting unasked.
    pub(crate) fn why_settled(&self) -> Option<&'static str> {
        match (self.change.triage.state, self.change.step.undone) {
            (TriageState::Dismissed, _) => Some("its regression was dismissed"),
            (_, true) => Some("its regression is undone"),
            _ => None,
        }
    }
}

/// Queues a bisection for each of the `news` of `build`, the largest first, if its file asks for that.
pub(super) async fn bisect_automatically(
    fleet: &Fleet,
    build: &Build,
    news: &mut [ChangeView],
    update: &mut Update,
) -> Result<(), perflane_fleet::Error> {
    if news.is_empty() {
        return Ok(());
    }
    let Some(policy) = fleet.detailed_inputs(&build.id).await?.detail.bisect else {
        return Ok(());
    };
    let listeners = Seen::new(listeners(fleet, build).await?);
    let size = |change: &ChangeView| change.percent.map_or(f64::INFINITY, f64::abs);
    let mut largest: Vec<_> = news.iter_mut().collect();
    largest.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let (started, mut latest_of_test) = (now(), HashMap::new());
    for (place, change) in (0..).zip(largest).take(MOST_BISECTED_PER_BUILD) {
        let (id, wanted) = (BisectionId::random(), Wanted::exactly(&change.name));
        let mut new = Bisection::new(id, &change.name.project, policy.lane.clone(), wanted);
        new.created_at = started + Duration::from_micros(place);
        (new.good, new.bad) = (
            change.step.last_before.clone(),
            change.step.first_after.clone(),
        );
        (new.change, new.daily_budget) = (Some(change.id.clone()), Some(policy.daily_budget));
        (new.submitter, new.message) = (build.submitter.clone(), Some("queued".into()));
        let test = (
            new.wanted.task.clone(),
            new.wanted.test.clone(),
            new.good.clone(),
            new.bad.clone(),
        );
        new.follows = latest_of_test.insert(test, new.id.clone());
        new.put(None, update);
        if !listeners.is_empty() {
            update.write.put(listeners_key(&new.id), listeners.text());
        }
        change.bisection = Some(new.summary());
    }
    Ok(())
}

impl Dispatcher {
    pub(crate) async fn regression(&self, id: &str) -> Result<Regression, Error> {
        let unknown = || Error::not_found("change", id);
        let change = self.change_view(id).await?.ok_or_else(unknown)?;
        if !change.step.regression {
            return Err(Error::Request(format!("change {id} is an improvement")));
        }
        let series = self.series_view(&change.series).await?;
        let place = |revision: &String| series.points.iter().position(|p| p.revision == *revision);
        let ends = place(&change.step.last_before).zip(place(&change.step.first_after));
        let (good, bad) = ends.ok_or_else(unknown)?;
        let has_no_revision = |point: &Point| point.builds.contains(&point.revision);
        if has_no_revision(&series.points[good]) || has_no_revision(&series.points[bad]) {
            let cause = format!("the builds of change {id} were submitted without a revision");
            return Err(Error::Conflict(cause));
        }
        let others = || series.changes.iter().filter(|other| other.id != id);
        let starts = others().filter_map(|other| place(&other.step.first_after));
        let start = starts.filter(|start| *start <= good).max().unwrap_or(0);
        let ends = others().filter_map(|other| place(&other.step.last_before));
        let end = ends.filter(|end| *end >= bad).min();
        let before = series.points[start..=good].iter().rev().take(LEVEL_POINTS);
        let after = &series.points[bad..=end.unwrap_or(series.points.len() - 1)];
        Ok(Regression {
            builds: after.iter().flat_map(|p| p.builds.clone()).collect(),
            trend: Trend {
                before: before.map(|point| point.value).collect(),
                after: after.iter().take(LEVEL_POINTS).map(|p| p.value).collect(),
                better: series.better,
                unit: series.unit.clone(),
            },
            change,
        })
    }
}
