//! For each key, how its record is checked, and what is done if that fails.

use perflane_scheduler::{BuildId, Durations, JobId, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::files::lanes::LanesInForce;
use crate::files::notify::Target;
use crate::ops::builds::Report;
use crate::ops::clusters::Intent;
use crate::ops::totals::Totals;
use crate::ops::usage::DayUsage;
use crate::ops::{Layout, Notification, ScalingTotals};
use crate::records::keys::{self, unescape};
use crate::records::{
    Abilities, Build, BuildDetail, Detailed, Features, Inputs, Job, PlannedUnit, SavedPairs, Tally,
    Unit, Worker,
};

pub(super) type Check = fn(&str) -> serde_json::Result<()>;

pub(super) enum Remedy {
    /// Another record takes the place of the build's own.
    StandIn(BuildId),
    /// The build cannot run without it. The record stays where it is.
    EndBuild(BuildId),
    RemakeJob(JobId),
    Recount(BuildId),
    /// It is deleted, and unlisted from an index if one is named.
    Delete(Option<&'static str>),
    /// Only a lanes file can replace it.
    Apply,
}

pub(super) struct Kind {
    pub(super) check: Check,
    pub(super) remedy: Remedy,
    pub(super) consequence: &'static str,
}

fn is<T: DeserializeOwned>(text: &str) -> serde_json::Result<()> {
    serde_json::from_str::<T>(text).map(drop)
}

/// The detail of a build that needs a later release may have any form.
fn is_inputs(text: &str) -> serde_json::Result<()> {
    #[derive(Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Needs {
        needs: Features,
    }
    let inputs: Detailed<Inputs, Needs> = serde_json::from_str(text)?;
    match inputs.detail.needs.unsupported().is_empty() {
        true => is::<Detailed<Inputs, BuildDetail>>(text),
        false => Ok(()),
    }
}

fn is_no_key(_: &str) -> serde_json::Result<()> {
    Err(serde::de::Error::custom("it should be a log or an index"))
}

pub(super) fn consequence(key: &str) -> &'static str {
    kind_of(key).map_or("it is made anew", |kind| kind.consequence)
}

/// None for plain text, and for the records of trends and bisections.
pub(super) fn kind_of(key: &str) -> Option<Kind> {
    let kind = |check: Check, remedy, consequence| Kind {
        check,
        remedy,
        consequence,
    };
    let lost = |check, consequence| kind(check, Remedy::Delete(None), consequence);
    let listed = |check, index, consequence| kind(check, Remedy::Delete(Some(index)), consequence);
    let id = |segment| BuildId(unescape(segment));
    let needed = |check, build| {
        let consequence = "its build ends as `error`, unless it has ended";
        kind(check, Remedy::EndBuild(id(build)), consequence)
    };
    const LEARNT_ANEW: &str = "that duration is learnt anew";
    const FROM_ZERO: &str = "those figures start from zero";
    Some(match key.split('/').collect::<Vec<_>>()[..] {
        ["build", build] => kind(
            is::<Build>,
            Remedy::StandIn(id(build)),
            "the build keeps its results, without its origin and with the status `error`",
        ),
        ["build", build, "inputs"] => needed(is_inputs, build),
        ["build", build, "pinned", _] => needed(is::<Value>, build),
        ["build", build, "units", _] => needed(is::<Vec<Unit>>, build),
        ["build", build, "plan", _] => needed(is::<Vec<PlannedUnit>>, build),
        ["build", build, "layout"] => needed(is::<Layout>, build),
        ["build", build, "job", start] => {
            let (build, start) = (id(build), start.parse().ok()?);
            let remedy = Remedy::RemakeJob(JobId { build, start });
            kind(is::<Job>, remedy, "its tests without a result run again")
        }
        ["build", build, "tally"] => kind(
            is::<Tally>,
            Remedy::Recount(id(build)),
            "the build's results are counted again",
        ),
        ["build", _, "job", _, "progress"] => lost(is::<Report>, "nothing is lost"),
        ["build", _, "job", _, "pairs"] => lost(is::<SavedPairs>, "those pairs run again"),
        ["build", _, "callbacks"] => lost(is::<Vec<Target>>, "nobody is notified of the build"),
        ["build", _, "promoted"] => lost(is::<Timestamp>, "the build is no longer promoted"),
        ["build", _, "journal" | "jobs"]
        | [keys::BUILDS | keys::WORKERS | keys::CHANGES | keys::NOTICES | keys::OUTBOX]
        | [keys::BUILDS, "open"] => lost(is_no_key, "what it overwrote is gone"),
        ["history", _, _, _, "overhead"]
        | ["history", _, _, _, "paired", "overhead"]
        | ["history", _, _, _, "test", ..]
        | ["history", _, _, _, "paired", "test", ..]
        | ["setup", _] => lost(is::<Durations>, LEARNT_ANEW),
        ["totals"] => lost(is::<Totals>, FROM_ZERO),
        ["totals", "scaling"] => lost(is::<ScalingTotals>, FROM_ZERO),
        [keys::USAGE, _, ..] => lost(is::<DayUsage>, FROM_ZERO),
        ["worker", _] => listed(
            is::<Detailed<Worker, Abilities>>,
            keys::WORKERS,
            "the worker stores it again if it is alive",
        ),
        [keys::OUTBOX, _] => listed(is::<Notification>, keys::OUTBOX, "that notice is not sent"),
        ["cluster", _] => listed(
            is::<Intent>,
            keys::CLUSTERS,
            "the reaper removes that cluster",
        ),
        [keys::LANES] => kind(
            is::<LanesInForce>,
            Remedy::Apply,
            "a lanes file replaces it",
        ),
        _ => return None,
    })
}
