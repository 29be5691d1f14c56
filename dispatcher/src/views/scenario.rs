//! Recent builds as a scenario, so that a lanes file can be tried on a real load.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use perflane_fleet::records::{Build, JournalEntry, Task, UnitResult};
use perflane_fleet::{Seen, now};
use perflane_scheduler::sim::{Scenario, ScenarioBuild};
use perflane_scheduler::{Lane, Timestamp, WorkerId};

use crate::dispatcher::Dispatcher;
use crate::error::Error;

const BUILDS_AT_ONCE: usize = 200;

/// A worker's span of time, from the start of its first unit to the end of its last.
type Spans = HashMap<WorkerId, (Timestamp, Timestamp)>;

impl Dispatcher {
    /// Each unit that ran becomes one test. Its first run stands in for the history before it.
    pub async fn scenario(&self, period: Duration) -> Result<Scenario, Error> {
        let (lanes, builds) = (self.lanes().await?, self.ended_within(period).await?);
        let mut scenario = Scenario::new(1, lanes.settings.lanes.clone());
        let (first, mut spans) = (builds.first().map(|b| b.accepted_at), Spans::new());
        for build in &builds {
            let tasks = self.fleet.inputs(&build.id).await?.tasks;
            let journal = self.fleet.whole_journal(&build.id).await?;
            let at = build.accepted_at.since(first.unwrap_or_default());
            let replay = replay(build, at, &tasks, &journal, &mut spans);
            for (test, seconds) in &replay.tests {
                scenario.history.entry(test.clone()).or_insert(*seconds);
            }
            scenario
                .builds
                .extend((!replay.tests.is_empty()).then_some(replay));
        }
        let used: BTreeSet<_> = scenario.builds.iter().map(|build| &build.lane).collect();
        let removed = used
            .into_iter()
            .filter(|lane| lanes.settings.lane(lane).is_err());
        scenario.lanes.extend(removed.cloned().map(Lane::new));
        let workers = self.fleet.workers().await?.len();
        scenario.workers = workers.max(most_at_once(&spans)).max(1) as u32;
        Ok(scenario)
    }

    /// Oldest first.
    async fn ended_within(&self, period: Duration) -> Result<Vec<Seen<Build>>, Error> {
        let recent = |build: &Seen<Build>| now().since(build.accepted_at) <= period;
        let (mut builds, mut cursor) = (Vec::new(), None);
        loop {
            let page = self.fleet.builds(cursor.as_deref(), BUILDS_AT_ONCE).await?;
            cursor = page.next.filter(|_| page.builds.iter().all(recent));
            builds.extend(
                page.builds
                    .into_iter()
                    .filter(|b| b.ended.is_some() && recent(b)),
            );
            if cursor.is_none() {
                builds.reverse();
                return Ok(builds);
            }
        }
    }
}

fn replay(
    build: &Build,
    at: Duration,
    tasks: &[Task],
    journal: &[JournalEntry],
    spans: &mut Spans,
) -> ScenarioBuild {
    let (id, lane, origin) = (build.id.clone(), build.lane.clone(), &build.origin);
    let mut replay = ScenarioBuild::new(id, lane, at.as_secs_f64(), []);
    let mut setups = Vec::new();
    for entry in journal {
        match entry {
            JournalEntry::SetUp { took, .. } => setups.push(*took),
            JournalEntry::Result(result) if !result.took.is_zero() => {
                let name = format!("{}/{}", origin.project, unit_name(tasks, result));
                replay.tests.insert(name, result.took.as_secs_f64());
                let (start, end) = (result.started_at, result.started_at + result.took);
                spans.entry(result.worker.clone()).or_insert((start, end)).1 = end;
            }
            _ => {}
        }
    }
    let setup = setups
        .iter()
        .sum::<Duration>()
        .checked_div(setups.len() as u32);
    replay.setup_s = setup.map(|setup| setup.as_secs_f64());
    let line = origin.author.as_ref().zip(origin.branch.as_ref());
    replay.branch = line.map(|(author, branch)| format!("{}/{author}/{branch}", origin.project));
    replay
}

fn unit_name(tasks: &[Task], result: &UnitResult) -> String {
    let task = &tasks[result.task as usize];
    let label = Task::label(&task.name, task.variant.as_deref());
    let first = result.tests.first().map_or("", |test| &test.name);
    match result.repetition {
        1 => format!("{label}/{first}"),
        repetition => format!("{label}/{first} #{repetition}"),
    }
}

/// An autoscaled pool has had more workers than it ever had at one time.
fn most_at_once(spans: &Spans) -> usize {
    let mut edges: Vec<_> = spans
        .values()
        .flat_map(|&(a, b)| [(a, 1), (b, -1)])
        .collect();
    edges.sort();
    let levels = edges.iter().scan(0isize, |level, (_, step)| {
        *level += step;
        Some(*level)
    });
    levels.max().unwrap_or(0).unsigned_abs()
}
