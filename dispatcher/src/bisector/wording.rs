//! The verdict of a search, with the names of its revisions and in words.

use perflane_stats::bisect::{self, Reason, Verdict};

use crate::bisection::{
    Bisection, BisectionVerdict, Conclusion, Culprit, Outcome, Plan, Run, Suspects,
};
use crate::views::short_revision as short;

const MOST_NAMED: usize = 5;

fn finite(percent: f64) -> Option<f64> {
    Some(percent).filter(|percent| percent.is_finite())
}

fn by(percent: Option<f64>) -> String {
    percent.map_or(String::new(), |percent| format!(" by {percent:+.1}%"))
}

pub(super) fn suspects(range: &bisect::Suspects, plan: &Plan) -> Suspects {
    Suspects {
        first: plan.revisions[range.first].revision.clone(),
        last: plan.revisions[range.last].revision.clone(),
        count: range.last - range.first + 1,
        percent: finite(range.percent),
    }
}

fn culprit(found: &bisect::Culprit, plan: &Plan) -> Culprit {
    let revision = plan.revisions[found.revision].clone();
    Culprit {
        revision: revision.revision,
        percent: finite(found.percent),
        probability: found.probability,
        author: revision.author,
        subject: revision.subject,
    }
}

pub(super) fn conclude(
    found: &bisect::Conclusion,
    bisection: &Bisection,
    plan: &Plan,
) -> Conclusion {
    let mut conclusion = Conclusion {
        verdict: match found.verdict {
            Verdict::Found => BisectionVerdict::Found,
            Verdict::Range => BisectionVerdict::Range,
            _ => BisectionVerdict::NotReproduced,
        },
        text: String::new(),
        culprits: found.culprits.iter().map(|c| culprit(c, plan)).collect(),
        ranges: found.ranges.iter().map(|r| suspects(r, plan)).collect(),
        percent: found.percent.and_then(finite),
        notes: notes(found.reason, bisection),
    };
    conclusion.text = sentence(found.reason, &conclusion, bisection);
    conclusion
}

fn sentence(reason: Reason, conclusion: &Conclusion, bisection: &Bisection) -> String {
    let (metric, good, bad) = (
        &bisection.wanted.metric,
        short(&bisection.good),
        short(&bisection.bad),
    );
    let culprits = conclusion.culprits.iter().map(|culprit| {
        let subject = culprit
            .subject
            .as_ref()
            .map(|subject| format!("\"{subject}\""));
        let facts = Vec::from_iter(subject.into_iter().chain(culprit.author.clone())).join(", ");
        let facts = if facts.is_empty() {
            facts
        } else {
            format!(" ({facts})")
        };
        format!(
            "{}{facts} changed `{metric}`{}",
            short(&culprit.revision),
            by(culprit.percent)
        )
    });
    let ranges = conclusion.ranges.iter().map(|range| {
        let (first, last, size) = (short(&range.first), short(&range.last), by(range.percent));
        match range.count {
            1 => format!("{first} changed `{metric}`{size}"),
            n => {
                format!("`{metric}` changed{size} within the {n} revisions from {first} to {last}")
            }
        }
    });
    let located = Vec::from_iter(culprits.chain(ranges)).join(", and ");
    match reason {
        Reason::Budget => format!("{located}; the budget ended before it could narrow further"),
        Reason::Unusable => format!("{located}; too few of them build and run to tell which"),
        Reason::EndsAlike => format!("`{metric}` is about the same at {good} and {bad}"),
        Reason::EndsUnclear => {
            format!("the budget ended before `{metric}` at {good} and {bad} could be told apart")
        }
        Reason::BadIsBetter => {
            format!(
                "`{metric}` is better at {bad} than at {good}{}",
                by(conclusion.percent)
            )
        }
        Reason::SpreadOnly => {
            format!("`{metric}` has the same level at {good} and {bad}; only its spread differs")
        }
        Reason::EndsUnusable => "too few revisions build and run to compare anything".to_owned(),
        Reason::Gradual => format!("{located}, gradually; no single revision explains it"),
        _ => located,
    }
}

fn notes(reason: Reason, bisection: &Bisection) -> Vec<String> {
    let (mut notes, usual) = (Vec::new(), super::decide::usual_hardware(bisection));
    let (mut unusable, mut elsewhere): (Vec<(&Run, &String)>, _) = (Vec::new(), 0);
    for run in &bisection.runs {
        let is_of_revision = |other: &Run| other.index == run.index;
        let has_value = |other: &Run| matches!(other.outcome, Some(Outcome::Measured { .. }));
        match &run.outcome {
            Some(Outcome::Measured { hardware, .. }) if Some(&**hardware) != usual => {
                elsewhere += 1
            }
            Some(Outcome::Failed(cause) | Outcome::Unbuildable(cause))
                if !bisection
                    .runs
                    .iter()
                    .any(|r| is_of_revision(r) && has_value(r))
                    && !unusable.iter().any(|(known, _)| is_of_revision(known)) =>
            {
                unusable.push((run, cause));
            }
            _ => {}
        }
    }
    for (run, cause) in unusable.iter().take(MOST_NAMED) {
        let (revision, build) = (short(&run.revision), &run.build);
        notes.push(format!(
            "{revision} was skipped: {cause} (perflane logs {build})"
        ));
    }
    if let more @ 1.. = unusable.len().saturating_sub(MOST_NAMED) {
        notes.push(format!("{more} more revision(s) were skipped"));
    }
    if let Some(usual) = usual.filter(|_| elsewhere > 0) {
        notes.push(format!(
            "{elsewhere} run(s) do not count, as they were not made on {usual}"
        ));
    }
    match reason {
        Reason::EndsAlike if bisection.change.is_some() => notes.push(
            "every step had the same `files`, so check that the build runs the code of \
             $PERFLANE_REVISION; if it does not, bisect its build file with --good and --bad"
                .into(),
        ),
        Reason::EndsAlike => notes.push(
            "if they should differ, check that the build runs the code of $PERFLANE_REVISION"
                .into(),
        ),
        Reason::Budget | Reason::EndsUnclear => notes.push(format!(
            "to go on: perflane bisect --resume {} --budget {}",
            bisection.id,
            2 * bisection.budget
        )),
        _ => {}
    }
    notes
}
