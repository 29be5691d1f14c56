//! What differs between a build and its baseline, the most telling first. It only reads.

mod files;
mod functions;
mod settings;
mod sides;
mod telemetry;
mod view;

use std::collections::BTreeSet;

use futures::TryStreamExt;
use perflane_fleet::artifacts::ArtifactPath;
use perflane_fleet::records::{Machine, Observation};
use perflane_formats::profile::Profile;
use perflane_formats::telemetry::Telemetry;
use perflane_scheduler::BuildId;

use self::sides::TestPair;
use self::view::Ranked;
pub use self::view::{Difference, DifferenceKind, ExplainQuery, Explanation, ProfiledTest};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

/// Each test costs reading its files. Those whose metrics moved most come first.
const MOST_TESTS: usize = 20;
const MOST_FILE_BYTES: usize = 64 << 20;

impl Dispatcher {
    pub(crate) async fn explain(
        &self,
        id: &BuildId,
        query: &ExplainQuery,
    ) -> Result<Explanation, Error> {
        let mut explanation = Explanation {
            build: id.to_string(),
            ..Explanation::default()
        };
        let Some(sides) = self.sides(id, query).await? else {
            return Ok(explanation);
        };
        (explanation.baseline, explanation.against) =
            (Some(sides.theirs.id.to_string()), Some(sides.name.clone()));
        let (mut found, notes) = (Vec::new(), &mut explanation.notes);
        found.extend(files::differences(self, &sides, notes).await?);
        let mut tests = sides.tests(query)?;
        if tests.len() > MOST_TESTS {
            notes.push(format!(
                "of {} tests, only the {MOST_TESTS} that moved most are examined; --test chooses one",
                tests.len()
            ));
            tests.truncate(MOST_TESTS);
        }
        for test in &tests {
            let mut own = of_hosts(test);
            own.extend(telemetry::of_hosts(test));
            let counters = self.read_both(test, |seen| &seen.telemetry, notes).await?;
            if let Some([theirs, ours]) =
                counters.map(|both| both.map(|b| serde_json::from_slice::<Telemetry>(&b)))
            {
                own.extend(telemetry::of_servers(
                    &theirs.unwrap_or_default(),
                    &ours.unwrap_or_default(),
                ));
            }
            if let Some([theirs, ours]) = self.profiles(test, notes).await? {
                let moved = functions::moved(&theirs, &ours);
                if moved.is_empty() {
                    notes.push(functions::nothing_moved(&test.name().test, &theirs, &ours));
                }
                own.extend(moved);
                explanation.profiles.push(test.name());
            }
            found.extend(own.into_iter().map(|one| one.of_test(test.name())));
        }
        if explanation.profiles.is_empty() {
            notes.push("to see which functions moved, run both with --profile".into());
        }
        let (library, query) = (self.library.clone(), query.clone());
        let settings =
            tokio::task::spawn_blocking(move || settings::differences(&sides, &query, &library));
        found.extend(settings.await.expect("comparing settings does not panic")?);
        explanation.differences = view::in_order(found, notes);
        Ok(explanation)
    }

    /// Of the test that moved most among those that `query` chooses.
    pub(crate) async fn differential_flame_graph(
        &self,
        id: &BuildId,
        query: &ExplainQuery,
    ) -> Result<Vec<u8>, Error> {
        let unknown = || Error::not_found("pair of profiles of build", id);
        let sides = self.sides(id, query).await?.ok_or_else(unknown)?;
        for test in sides.tests(query)?.iter().take(MOST_TESTS) {
            if let Some([theirs, ours]) = self.profiles(test, &mut Vec::new()).await? {
                let title = format!("{}, against {}", test.name().test, sides.name);
                let draw = move || ours.differential_flame_graph(&theirs, &title);
                let drawn = tokio::task::spawn_blocking(draw).await;
                let drawn = drawn.map_err(std::io::Error::from).flatten();
                return drawn.map_err(|cause| Error::Conflict(format!("cannot draw it: {cause}")));
            }
        }
        Err(unknown())
    }

    async fn profiles(
        &self,
        test: &TestPair,
        notes: &mut Vec<String>,
    ) -> Result<Option<[Profile; 2]>, Error> {
        let Some(both) = self.read_both(test, |seen| &seen.profile, notes).await? else {
            return Ok(None);
        };
        let [theirs, ours] =
            both.map(|bytes| Profile::parse(&String::from_utf8_lossy(&bytes), "profile.folded"));
        Ok(Some([theirs?, ours?]))
    }

    /// The baseline's file and the build's, each of the test's last run. None unless both have it.
    async fn read_both(
        &self,
        test: &TestPair,
        file: fn(&Observation) -> &Option<ArtifactPath>,
        notes: &mut Vec<String>,
    ) -> Result<Option<[Vec<u8>; 2]>, Error> {
        let paths = [&test.theirs, &test.ours].map(|runs| {
            runs.observed
                .iter()
                .rev()
                .find_map(|one| file(one).as_ref())
        });
        let [Some(theirs), Some(ours)] = paths else {
            return Ok(None);
        };
        let (theirs, ours) = (
            self.read_artifact(theirs, notes).await?,
            self.read_artifact(ours, notes).await?,
        );
        Ok(theirs.zip(ours).map(Into::into))
    }

    /// None, with a note, for a file that is gone or too large.
    async fn read_artifact(
        &self,
        path: &ArtifactPath,
        notes: &mut Vec<String>,
    ) -> Result<Option<Vec<u8>>, Error> {
        let mut note = |text: String| {
            if !notes.contains(&text) {
                notes.push(text);
            }
            Ok(None)
        };
        let mut content = match self.artifacts.read(path).await {
            Err(error) if error.is_not_found() => {
                return note("retention has removed files that would tell more".into());
            }
            found => found?,
        };
        let mut bytes = Vec::new();
        loop {
            match content.try_next().await {
                Ok(None) => return Ok(Some(bytes)),
                Ok(Some(more)) if bytes.len() + more.len() <= MOST_FILE_BYTES => bytes.extend(more),
                Ok(Some(_)) => {
                    return note(format!(
                        "files over {} MiB are not compared",
                        MOST_FILE_BYTES >> 20
                    ));
                }
                Err(cause) => return note(format!("cannot read {}: {cause}", path.file_name())),
            }
        }
    }
}

/// The machines, what disturbed them, and the versions of the servers.
fn of_hosts(test: &TestPair) -> Vec<Ranked> {
    let (sides, mut found) = ([&test.theirs, &test.ours], Vec::new());
    let machines =
        sides.map(|runs| Machine::describe_all(&Vec::from_iter(runs.machines.iter().cloned())));
    if machines[0] != machines[1] && machines.iter().all(|text| !text.is_empty()) {
        found.push(Ranked::new(
            DifferenceKind::Machine,
            "machine",
            machines.map(Some),
        ));
    }
    let disturbed = sides.map(|runs| {
        runs.observed
            .iter()
            .flat_map(Observation::disturbances)
            .next()
    });
    if disturbed.iter().any(Option::is_some) {
        found.push(Ranked::new(
            DifferenceKind::Disturbance,
            "other work",
            disturbed,
        ));
    }
    let versions = sides.map(|runs| {
        runs.observed
            .last()
            .map(|seen| seen.versions.clone())
            .unwrap_or_default()
    });
    for server in BTreeSet::from_iter(versions.iter().flat_map(|all| all.keys())) {
        let both = versions.each_ref().map(|all| all.get(server).cloned());
        if both[0] != both[1] && both.iter().all(Option::is_some) {
            found.push(Ranked::new(DifferenceKind::Version, server, both));
        }
    }
    found
}
