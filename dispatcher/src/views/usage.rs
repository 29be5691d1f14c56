//! What the builds of some days used, and which of their tests were flaky.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use perflane_fleet::lanes::Prices;
use perflane_fleet::now;
use perflane_fleet::usage::{DayUsage, day_of};
use perflane_formats::{did_you_mean, duration};
use perflane_scheduler::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::dispatcher::Dispatcher;
use crate::error::Error;

const HOUR: f64 = 3600.0;

/// Whole days in UTC. A build counts for the day on which it was accepted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct Days {
    /// The first day, as `2031-05-01` or as an age such as `7d`; `30d` if it is left out.
    pub since: Option<String>,
    /// The last day, in the same way; today if it is left out.
    pub until: Option<String>,
    /// Only this project.
    pub project: Option<String>,
}

/// What usage can be divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum UsageKey {
    Project,
    Lane,
    Author,
    Task,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct UsageView {
    pub since: String,
    pub until: String,
    pub by: Vec<UsageKey>,
    /// The most worker-hours first.
    pub rows: Vec<UsageRow>,
    pub total: UsageRow,
}

/// A name is null if usage is not divided by it, or if its builds had none.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct UsageRow {
    pub project: Option<String>,
    pub lane: Option<String>,
    pub author: Option<String>,
    pub task: Option<String>,
    pub tests: u64,
    pub worker_hours: f64,
    /// Of the hosts of clusters.
    pub host_hours: f64,
    /// Null without `prices`.
    pub cost: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FlakyView {
    pub since: String,
    pub until: String,
    /// Those that failed most often first.
    pub tests: Vec<FlakyTest>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FlakyTest {
    pub project: String,
    pub task: String,
    pub test: String,
    /// How often it failed and then passed.
    pub flaky: u64,
    pub failed_in_quarantine: u64,
    /// The ended builds that had its task.
    pub builds: u64,
    /// One of the last day on which it failed.
    pub last_build: Option<String>,
}

impl UsageKey {
    pub const ALL: &[Self] = &[Self::Project, Self::Lane, Self::Author, Self::Task];
}

impl fmt::Display for UsageKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for UsageKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().find(|key| key.to_string() == text);
        found.copied().ok_or_else(|| {
            let hint = did_you_mean(text, Self::ALL.iter().map(Self::to_string));
            Error::Request(format!(
                "usage is by project, lane, author or task, not `{text}`{hint}"
            ))
        })
    }
}

impl UsageRow {
    pub fn name(&self, key: UsageKey) -> Option<&str> {
        match key {
            UsageKey::Project => self.project.as_deref(),
            UsageKey::Lane => self.lane.as_deref(),
            UsageKey::Author => self.author.as_deref(),
            UsageKey::Task => self.task.as_deref(),
        }
    }

    fn set_cost(&mut self, prices: Prices) {
        let workers = prices.worker_hour.map(|price| price * self.worker_hours);
        let hosts = prices.host_hour.map(|price| price * self.host_hours);
        self.cost = workers.into_iter().chain(hosts).reduce(|a, b| a + b);
    }
}

fn day(key: &str, text: &str) -> Result<String, Error> {
    if humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).is_ok() {
        return Ok(text.to_owned());
    }
    // A number alone is more likely a year or a count of days than of seconds.
    let age = duration::parse(text)
        .ok()
        .filter(|_| text.ends_with(char::is_alphabetic));
    let rule =
        || format!("`{key}` must be a day such as 2031-05-01 or an age such as 7d, not `{text}`");
    let age = age.ok_or_else(|| Error::Request(rule()))?;
    Ok(day_of(Timestamp(now().0.saturating_sub(
        u64::try_from(age.as_micros()).unwrap_or(u64::MAX),
    ))))
}

impl Dispatcher {
    /// Gives the first and the last day.
    async fn visit_days(
        &self,
        days: &Days,
        mut visit: impl FnMut(&DayUsage),
    ) -> Result<(String, String), Error> {
        let since = day("since", days.since.as_deref().unwrap_or("30d"))?;
        let until = day("until", days.until.as_deref().unwrap_or("0s"))?;
        if since > until {
            return Err(Error::Request(format!(
                "the first day, {since}, is after the last, {until}"
            )));
        }
        let visit = |usage: &DayUsage| {
            if days
                .project
                .as_ref()
                .is_none_or(|own| *own == usage.project)
            {
                visit(usage);
            }
        };
        self.fleet.visit_usage(&since, &until, visit).await?;
        Ok((since, until))
    }

    /// `prices` take the place of those in the lanes file.
    pub(crate) async fn usage(
        &self,
        days: &Days,
        by: Vec<UsageKey>,
        mut prices: Prices,
    ) -> Result<UsageView, Error> {
        let listed = self.fleet.lanes().await?.map(|lanes| lanes.settings.prices);
        let listed = listed.unwrap_or_default();
        prices.worker_hour = prices.worker_hour.or(listed.worker_hour);
        prices.host_hour = prices.host_hour.or(listed.host_hour);
        let (mut rows, mut total) = (BTreeMap::<_, UsageRow>::new(), UsageRow::default());
        let add = |usage: &DayUsage| {
            for (task, used) in &usage.tasks {
                let name = |key, name: Option<&String>| name.filter(|_| by.contains(&key)).cloned();
                let names = (
                    name(UsageKey::Project, Some(&usage.project)),
                    name(UsageKey::Lane, Some(&usage.lane.0)),
                    name(UsageKey::Author, usage.author.as_ref()),
                    name(UsageKey::Task, Some(task)),
                );
                for row in [rows.entry(names).or_default(), &mut total] {
                    row.tests += used.tests;
                    row.worker_hours += used.worker_s / HOUR;
                    row.host_hours += used.host_s / HOUR;
                }
            }
        };
        let (since, until) = self.visit_days(days, add).await?;
        let rows = rows.into_iter().map(|(names, mut row)| {
            (row.project, row.lane, row.author, row.task) = names;
            row.set_cost(prices);
            row
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by(|a, b| b.worker_hours.total_cmp(&a.worker_hours));
        total.set_cost(prices);
        Ok(UsageView {
            since,
            until,
            by,
            rows,
            total,
        })
    }

    pub(crate) async fn flaky(&self, days: &Days) -> Result<FlakyView, Error> {
        let mut tasks = BTreeMap::<_, (u64, BTreeMap<String, FlakyTest>)>::new();
        let add = |usage: &DayUsage| {
            for (task, used) in &usage.tasks {
                let (builds, tests) = tasks
                    .entry((usage.project.clone(), task.clone()))
                    .or_default();
                *builds += used.builds;
                for (test, flakes) in &used.flaky {
                    let row = tests.entry(test.clone()).or_default();
                    row.flaky += flakes.flaky;
                    row.failed_in_quarantine += flakes.failed_in_quarantine;
                    row.last_build = flakes.last_build.as_ref().map(ToString::to_string);
                }
            }
        };
        let (since, until) = self.visit_days(days, add).await?;
        let tests = tasks
            .into_iter()
            .flat_map(|((project, task), (builds, tests))| {
                tests.into_iter().map(move |(test, row)| FlakyTest {
                    project: project.clone(),
                    task: task.clone(),
                    test,
                    builds,
                    ..row
                })
            });
        let mut tests: Vec<_> = tests.collect();
        tests.sort_by_key(|test| Reverse(test.flaky + test.failed_in_quarantine));
        Ok(FlakyView {
            since,
            until,
            tests,
        })
    }
}
