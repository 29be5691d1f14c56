//! What an explanation is asked, what it answers, and the order of its differences.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct ExplainQuery {
    /// Another build. By default the base of the build's pairs, or else mainline's newest build
    /// before it, or else the project's last build of one of its tasks.
    pub baseline: Option<String>,
    /// Only this task, as `name` or `variant/name`.
    pub task: Option<String>,
    pub test: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Explanation {
    pub build: String,
    /// The other build; the same one if it ran in pairs. None if there is none to compare with.
    pub baseline: Option<String>,
    /// The baseline, in words.
    pub against: Option<String>,
    /// The most telling first.
    pub differences: Vec<Difference>,
    /// The tests that have a differential flame graph, those whose metrics moved most first.
    pub profiles: Vec<ProfiledTest>,
    /// What could not be compared.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ProfiledTest {
    /// As `variant/name`.
    pub task: String,
    pub test: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Difference {
    pub kind: DifferenceKind,
    /// None where it concerns the whole build.
    pub task: Option<String>,
    pub test: Option<String>,
    pub name: String,
    /// Where it is: a host, a server, or a function's process and caller.
    pub place: Option<String>,
    /// As text, with the unit of a figure. None on the side that lacks it.
    pub baseline: Option<String>,
    pub value: Option<String>,
    /// From `baseline` to `value`, for a figure that was not zero.
    pub percent: Option<f64>,
}

/// Possible causes come before effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DifferenceKind {
    Setting,
    Machine,
    /// Of a server.
    Version,
    /// One whose share of the profile moved.
    Function,
    /// The revision, the binary or the shipped files.
    Source,
    Disturbance,
    Telemetry,
    /// One of MongoDB's own figures.
    Ftdc,
}

impl fmt::Display for DifferenceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A difference, with how it ranks among those of its kind.
pub(super) struct Ranked {
    pub(super) difference: Difference,
    pub(super) weight: f64,
}

impl Ranked {
    pub(super) fn new(
        kind: DifferenceKind,
        name: impl Into<String>,
        [baseline, value]: [Option<String>; 2],
    ) -> Self {
        let difference = Difference {
            kind,
            task: None,
            test: None,
            name: name.into(),
            place: None,
            baseline,
            value,
            percent: None,
        };
        Self {
            difference,
            weight: 0.0,
        }
    }

    /// `show` writes one of the two `figures`.
    pub(super) fn of_figures(
        kind: DifferenceKind,
        (name, place): (&str, &str),
        figures: [f64; 2],
        show: impl Fn(f64) -> String,
        weight: f64,
    ) -> Self {
        let mut ranked = Self::new(kind, name, figures.map(show).map(Some));
        ranked.difference.place = Some(place.to_owned()).filter(|place| !place.is_empty());
        let size = perflane_stats::relative(figures[0], figures[1]);
        (ranked.difference.percent, ranked.weight) = (size.map(|size| 100.0 * size), weight);
        ranked
    }

    /// Machines and versions are those of the whole task.
    pub(super) fn of_test(mut self, name: ProfiledTest) -> Self {
        let is_of_task = matches!(
            self.difference.kind,
            DifferenceKind::Machine | DifferenceKind::Version
        );
        self.difference.task = Some(name.task);
        self.difference.test = Some(name.test).filter(|_| !is_of_task);
        self
    }
}

/// Each difference once, and only the first few of each kind.
pub(super) fn in_order(mut found: Vec<Ranked>, notes: &mut Vec<String>) -> Vec<Difference> {
    found.sort_by(|a, b| {
        (a.difference.kind.cmp(&b.difference.kind)).then(b.weight.total_cmp(&a.weight))
    });
    let mut kept: Vec<Difference> = Vec::new();
    for of_kind in found.chunk_by(|a, b| a.difference.kind == b.difference.kind) {
        let (kind, start) = (of_kind[0].difference.kind, kept.len());
        let most = if kind == DifferenceKind::Setting {
            50
        } else {
            10
        };
        for (place, one) in of_kind.iter().enumerate() {
            if kept.len() - start == most {
                notes.push(format!(
                    "{} more difference(s) of the kind `{kind}` are left out",
                    of_kind.len() - place
                ));
                break;
            }
            if !kept[start..].contains(&one.difference) {
                kept.push(one.difference.clone());
            }
        }
    }
    kept
}
