//! Series and changes as the API and the commands report them.

use perflane_fleet::lanes::Pattern;
use perflane_fleet::records::Machine;
use perflane_fleet::trends::{
    MachineChange, Series, SeriesDetail, SeriesName, Step, StoredHead, Triage, TriageState,
};
use perflane_formats::perf::Better;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::damage::{releases, series_names, sound_heads};
use super::excluded::{ExcludedBuild, history_and_excluded};
use super::history::{Reader, Wanted};
use super::rules::history::LOST_MEASUREMENTS;
use super::rules::points::{self, points, tagged};
use super::rules::search::{Latest, Search};
use super::{SERIES_AT_ONCE, calculate};
use crate::bisection::{BisectionSummary, Stored};
use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::views::time;

const USUAL_PAGE: usize = 100;
const LARGEST_PAGE: usize = 500;
const RELEASES_SHOWN: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ProjectList {
    pub projects: Vec<String>,
}

/// Which series of a project are wanted. `branch` to `metric` are globs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct Selection {
    pub project: String,
    pub branch: Option<String>,
    pub variant: Option<String>,
    pub task: Option<String>,
    pub test: Option<String>,
    pub metric: Option<String>,
    /// Words that must each be in one of the names, or be its unit, its newest value, a count such
    /// as `16 threads`, or `regression` for one that is open.
    pub search: Option<String>,
    /// Whether each series comes with its points.
    #[serde(default)]
    pub points: bool,
    /// How many series to pass over.
    #[serde(default)]
    pub skip: usize,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SeriesList {
    pub series: Vec<SeriesView>,
    /// How many there are on all pages.
    pub total: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SeriesView {
    pub id: String,
    #[serde(flatten)]
    pub name: SeriesName,
    #[schema(value_type = String)]
    pub better: Better,
    pub unit: Option<String>,
    /// Which measurements are left out of its points or changed to fit them, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub point_count: usize,
    /// How many builds and imported files have measured it.
    #[serde(default)]
    pub measurement_count: usize,
    /// The values of its newest points.
    pub recent: Vec<f64>,
    pub changes: Vec<ChangeView>,
    /// In commit order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<Point>,
    /// The newest releases; only when one series is asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub baselines: Vec<Baseline>,
    /// In commit order; only when one series is asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<ExcludedBuild>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Point {
    /// For a build without a revision, its id.
    pub revision: String,
    pub order: Option<i64>,
    /// When it was first submitted.
    pub time: String,
    /// The median of `values`.
    pub value: f64,
    /// Every run at this revision.
    pub values: Vec<f64>,
    pub builds: Vec<String>,
    pub tags: Vec<String>,
    /// Each kind of host that its builds ran on. Imported points have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<Machine>,
}

/// What a tagged build measured, on whichever branch.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Baseline {
    pub tag: String,
    pub value: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ChangeList {
    pub changes: Vec<ChangeView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ChangeView {
    pub id: String,
    pub series: String,
    #[serde(flatten)]
    pub name: SeriesName,
    #[serde(flatten)]
    pub step: Step,
    /// From `before` to `after`; none if `before` is zero.
    pub percent: Option<f64>,
    #[serde(flatten)]
    pub triage: Triage,
    /// How many revisions between `last_before` and `first_after` have no point, by their `order`.
    #[serde(default)]
    pub skipped: u64,
    /// Present if the machine changed with it, which may then be the cause.
    pub machine_change: Option<MachineChange>,
    /// Its newest bisection, with the culprits if that found any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bisection: Option<BisectionSummary>,
}

impl ChangeView {
    pub(super) fn new(series: &Series, detail: &SeriesDetail, number: usize) -> Self {
        let detail = detail.changes.iter().find(|one| one.number == number);
        let (id, change) = (series.name.id(), &series.changes[number]);
        let size = perflane_stats::relative(change.step.before, change.step.after);
        Self {
            id: format!("{id}-{}", number + 1),
            series: id,
            name: series.name.clone(),
            step: change.step.clone(),
            percent: size.map(|size| 100.0 * size),
            triage: change.triage.clone(),
            skipped: detail.map_or(0, |detail| detail.skipped),
            machine_change: detail.and_then(|detail| detail.machine_change.clone()),
            bisection: None,
        }
    }

    /// The id of its series, and its place there.
    pub(super) fn parse_id(id: &str) -> Option<(&str, usize)> {
        let (series, number) = id.split_once('-')?;
        Some((series, number.parse::<usize>().ok()?.checked_sub(1)?))
    }

    fn all_of(series: &Series, detail: &SeriesDetail) -> impl Iterator<Item = Self> {
        let standing = (0..series.changes.len()).filter(|n| !series.changes[*n].withdrawn);
        standing.map(|number| Self::new(series, detail, number))
    }

    /// Whether it still waits for a person.
    pub fn is_open_regression(&self) -> bool {
        self.step.regression && !self.step.undone && self.triage.state == TriageState::Open
    }
}

impl Point {
    fn new(point: points::Point) -> Self {
        Self {
            revision: point.revision,
            order: point.order,
            time: time(point.at),
            value: point.value,
            values: point.values,
            builds: point.builds,
            tags: point.tags,
            machines: point.machines,
        }
    }
}

impl SeriesView {
    fn new(head: StoredHead) -> Option<Self> {
        let (series, detail) = (head.series?, head.detail.unwrap_or_default());
        Some(Self {
            id: series.name.id(),
            changes: ChangeView::all_of(&series, &detail).collect(),
            name: series.name,
            better: series.better,
            unit: detail.unit,
            notes: detail.notes,
            point_count: series.points,
            measurement_count: series.measurements,
            recent: series.recent,
            points: Vec::new(),
            baselines: Vec::new(),
            excluded: Vec::new(),
        })
    }

    fn latest(&self) -> Latest<'_> {
        Latest {
            value: self.recent.last().copied(),
            unit: self.unit.as_deref(),
            has_open_regression: self.changes.iter().any(ChangeView::is_open_regression),
        }
    }

    fn set_points(&mut self, points: Vec<points::Point>, has_lost: bool) {
        if has_lost && !self.notes.iter().any(|note| note == LOST_MEASUREMENTS) {
            self.notes.push(LOST_MEASUREMENTS.to_owned());
            self.point_count = points.len();
        }
        let place = |c: &ChangeView| points.iter().position(|p| p.revision == c.step.revision);
        self.changes.sort_by_cached_key(place);
        self.points = points.into_iter().map(Point::new).collect();
    }
}

impl Selection {
    fn narrow(&self, names: &mut Vec<SeriesName>) -> Result<(), Error> {
        let globs = [
            &self.branch,
            &self.variant,
            &self.task,
            &self.test,
            &self.metric,
        ];
        let parse = |glob: &Option<String>| glob.as_deref().map(str::parse::<Pattern>).transpose();
        let globs: Result<Vec<_>, _> = globs.into_iter().map(parse).collect();
        let globs = globs.map_err(|cause| Error::Request(cause.to_string()))?;
        names.retain(|name| {
            let [branch, variant] =
                [&name.branch, &name.variant].map(|n| n.as_deref().unwrap_or(""));
            let parts = [branch, variant, &name.task, &name.test, &name.metric];
            let fits = |(glob, part): (&Option<Pattern>, &str)| {
                glob.as_ref().is_none_or(|glob| glob.matches(part))
            };
            globs.iter().zip(parts).all(fits)
        });
        Ok(())
    }
}

impl Dispatcher {
    /// Those that exist, without their points.
    async fn series_views(&self, ids: &[String]) -> Result<Vec<SeriesView>, Error> {
        let heads = sound_heads(&self.fleet, ids).await?;
        let mut views: Vec<_> = heads.into_iter().filter_map(SeriesView::new).collect();
        let changes = views.iter_mut().flat_map(|view| &mut view.changes);
        self.add_bisections(changes.collect()).await?;
        Ok(views)
    }

    pub(super) async fn add_bisections(&self, changes: Vec<&mut ChangeView>) -> Result<(), Error> {
        let ids: Vec<_> = changes.iter().map(|change| change.id.as_str()).collect();
        let bisections = Stored(&self.fleet).of_changes(ids).await?;
        for (change, bisection) in changes.into_iter().zip(bisections) {
            change.bisection = bisection;
        }
        Ok(())
    }

    /// None also for a change that newer points no longer show.
    pub(crate) async fn change_view(&self, id: &str) -> Result<Option<ChangeView>, Error> {
        let series = ChangeView::parse_id(id).map(|(series, _)| series.to_owned());
        let views = self.series_views(&Vec::from_iter(series)).await?;
        let mut changes = views.into_iter().flat_map(|view| view.changes);
        Ok(changes.find(|change| change.id == id))
    }

    pub(crate) async fn trend_projects(&self) -> Result<ProjectList, Error> {
        let projects = self.fleet.trend_projects().await?;
        Ok(ProjectList { projects })
    }

    /// Reads the heads of only those series whose names do not suffice.
    async fn search(&self, names: Vec<SeriesName>, text: &str) -> Result<Vec<SeriesName>, Error> {
        let search = Search::new(text);
        let by_name = |name: &SeriesName| search.finds(name, &Latest::default());
        let (mut found, others): (Vec<_>, Vec<_>) = names.into_iter().partition(by_name);
        for names in others.chunks(LARGEST_PAGE) {
            let ids = Vec::from_iter(names.iter().map(SeriesName::id));
            let heads = sound_heads(&self.fleet, &ids).await?;
            let views = heads.into_iter().filter_map(SeriesView::new);
            let views = views.filter(|view| search.finds(&view.name, &view.latest()));
            found.extend(views.map(|view| view.name));
        }
        Ok(found)
    }

    pub(crate) async fn series_list(&self, wanted: &Selection) -> Result<SeriesList, Error> {
        let mut names = series_names(&self.fleet, &wanted.project).await?;
        if names.is_empty() {
            return Err(Error::not_found(
                "metric history of project",
                &wanted.project,
            ));
        }
        wanted.narrow(&mut names)?;
        if let Some(text) = &wanted.search {
            names = self.search(names, text).await?;
        }
        names.sort();
        let limit = wanted.limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE);
        let page = names.iter().skip(wanted.skip).take(limit);
        let ids: Vec<_> = page.map(SeriesName::id).collect();
        let mut series = self.series_views(&ids).await?;
        if wanted.points {
            let reader = Reader::new(&self.fleet, &wanted.project).await?;
            for views in series.chunks_mut(SERIES_AT_ONCE) {
                let names = views.iter().map(|view| view.name.clone()).collect();
                let histories = reader.histories(names, Wanted::All).await?;
                for (view, history) in views.iter_mut().zip(histories) {
                    view.set_points(history.points, reader.has_lost(&view.id));
                }
            }
        }
        let total = names.len();
        Ok(SeriesList { series, total })
    }

    /// Without its points, baselines and excluded builds.
    pub(crate) async fn series_summary(&self, id: &str) -> Result<SeriesView, Error> {
        let view = self.series_views(&[id.to_owned()]).await?.pop();
        view.ok_or_else(|| Error::not_found("series", id))
    }

    pub(crate) async fn series_view(&self, id: &str) -> Result<SeriesView, Error> {
        let mut view = self.series_summary(id).await?;
        let reader = Reader::new(&self.fleet, &view.name.project).await?;
        let (name, builds) = (view.name.clone(), reader.excluded.clone());
        let logs = reader.read(std::slice::from_ref(&name), Wanted::All);
        let log = logs.await?.remove(0).measurements;
        let (history, excluded) =
            calculate(move || history_and_excluded(&name, log, &builds)).await;
        view.excluded = excluded;
        let releases = releases(&self.fleet, &view.name.project).await?;
        for release in releases.into_iter().take(RELEASES_SHOWN) {
            let (tag, branch) = (release.tag, release.branch);
            let there = SeriesName {
                branch,
                ..view.name.clone()
            };
            let runs = match there == view.name {
                true => tagged(&history.points, &tag),
                false => {
                    let log = reader.read(&[there], Wanted::Tagged(&tag)).await?.remove(0);
                    let log = log.counted(&reader.excluded);
                    tagged(&points(history.convention.fit(log).measurements), &tag)
                }
            };
            let baseline = perflane_stats::median(&runs).map(|value| Baseline { tag, value });
            view.baselines.extend(baseline);
        }
        view.set_points(history.points, reader.has_lost(&view.id));
        Ok(view)
    }

    /// The largest first.
    pub(crate) async fn change_list(&self, project: &str) -> Result<ChangeList, Error> {
        let ids = self.fleet.changed_series(project).await?;
        let mut changes = Vec::new();
        for ids in ids.chunks(LARGEST_PAGE) {
            let views = self.series_views(ids).await?;
            changes.extend(views.into_iter().flat_map(|view| view.changes));
        }
        let size = |change: &ChangeView| change.percent.map_or(f64::INFINITY, f64::abs);
        changes.sort_by(|a, b| size(b).total_cmp(&size(a)));
        Ok(ChangeList { changes })
    }
}
