//! Checks the base of a paired build.

use perflane_dsi::bootstrap::PinnedTask;
use perflane_dsi::library::Library;
use perflane_fleet::build_file::{BuildFile, TaskSpec, check_name};
use perflane_fleet::records::Pairing;

use super::check::{CheckedTask, pin};
use super::runtime::{self, BINARY_KEY};
use super::{PairedWith, Submission};
use crate::error::Error;

pub(super) fn check(
    against: &PairedWith,
    submission: &Submission,
    file: &BuildFile,
    tasks: &[(&TaskSpec, &CheckedTask)],
    library: &Library,
) -> Result<Pairing, Error> {
    check_request(against, submission)?;
    let shared = submission.binary.as_ref();
    let shared = shared.filter(|_| !against.set.contains_key(BINARY_KEY));
    let binary = against.binary.as_ref().or(shared);
    let runtime = runtime::of_base(file, submission, against, binary)?;
    let mut pairing = Pairing::new(runtime.to_yaml());
    (pairing.revision, pairing.set) = (against.revision.clone(), against.set.clone());
    pairing.binary = binary.cloned();
    pairing.max_pairs = against.max_pairs.unwrap_or(pairing.max_pairs);
    pairing.threshold = submission.threshold.unwrap_or(pairing.threshold);
    for (spec, checked) in tasks {
        let own = pin(spec, &runtime, library)?.filter(|own| Some(own) != checked.pinned.as_ref());
        if let Some((base, patch)) = own.as_ref().zip(checked.pinned.as_ref()) {
            check_alike(spec, base, patch)?;
        }
        let own = own.map(|own| serde_json::to_value(own).expect("its keys are text"));
        pairing.pinned.push(own);
        if checked.task.runs_in_pairs() {
            pairing.tests += checked.tests.len() as u32;
        }
    }
    if pairing.tests == 0 {
        let cause = "every task has `batch`, and a batch reports no metrics to compare";
        return Err(file.place("tasks").error(cause).into());
    }
    let pinned: Vec<_> = tasks
        .iter()
        .filter_map(|(_, t)| t.pinned.as_ref())
        .collect();
    pairing.warnings = warnings(against, &submission.build_file, &pinned);
    if binary.is_some() && against.binary.is_none() && against.set.is_empty() {
        let warning = "both sides get the same --binary; --against-binary gives the base its own";
        pairing.warnings.push(warning.to_owned());
    }
    Ok(pairing)
}

fn check_request(against: &PairedWith, submission: &Submission) -> Result<(), Error> {
    let most = Pairing::MOST_PAIRS;
    let cause = if let Some(Err(rule)) = against.revision.as_deref().map(check_name) {
        format!("the revision of --against {rule}")
    } else if let Some(pairs) = against.max_pairs.filter(|n| !(1..=most).contains(n)) {
        format!("--max-pairs can be 1 to {most}, not {pairs}")
    } else if submission.repeat.is_some_and(|repeat| repeat > 1) {
        "a paired build repeats each test until it knows; give --max-pairs, not --repeat".into()
    } else if against.binary.is_some() && against.set.contains_key(BINARY_KEY) {
        format!("--against-binary and --against-set {BINARY_KEY} both name the base's binary")
    } else {
        return Ok(());
    };
    Err(Error::Request(cause))
}

fn check_alike(spec: &TaskSpec, base: &PinnedTask, patch: &PinnedTask) -> Result<(), Error> {
    let cause = if base.hardware() != patch.hardware() {
        "the base would need other hosts or another `system_setup`, and both sides run on the same \
         hosts; run two builds and `compare` them"
    } else if base.run_ids() != patch.run_ids() {
        "the base would have other tests than the patch"
    } else {
        return Ok(());
    };
    Err(spec.error("name", cause).into())
}

/// If nothing reads what differs, both sides run the same program and are `unchanged`. A shipped
/// script may read it, so this is no error.
fn warnings(against: &PairedWith, build_file: &str, pinned: &[&PinnedTask]) -> Vec<String> {
    let is_read = |text: &str| build_file.contains(text) || pinned.iter().any(|p| p.mentions(text));
    // A command may tell the sides apart by name, or read all of `runtime`.
    if is_read("PERFLANE_SIDE") || build_file.contains("runtime.yml") {
        return Vec::new();
    }
    let mut differences = Vec::new();
    if against.revision.is_some() {
        differences.push([
            "$PERFLANE_REVISION".to_owned(),
            "runtime.revision".to_owned(),
        ]);
    }
    if against.binary.is_some() {
        differences.push([
            "$PERFLANE_BINARY".to_owned(),
            format!("runtime.{BINARY_KEY}"),
        ]);
    }
    // Services find a binary on their PATH.
    let has_binary = against.binary.is_some() && !pinned.is_empty();
    let reads_one = |names: &[String; 2]| names.iter().any(|n| is_read(n.trim_start_matches('$')));
    let mut unread = Vec::new();
    if !has_binary && !differences.iter().any(reads_one) {
        unread.extend(differences.into_iter().map(|[variable, _]| variable));
    }
    let keys = against.set.keys().map(|key| format!("runtime.{key}"));
    unread.extend(keys.filter(|reference| !is_read(reference)));
    let warn = |name| {
        format!(
            "the build file does not read {name}; unless a script does, the base does not differ in it"
        )
    };
    unread.into_iter().map(warn).collect()
}
