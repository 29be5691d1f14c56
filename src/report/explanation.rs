//! What differs between two builds, for a person to read.

use std::collections::BTreeSet;

use perflane_dispatcher::explain::{Difference, Explanation};

use super::comparison::percent;
use super::table::{or_blank, table};
use crate::console::one_line;

pub(crate) fn describe(explanation: &Explanation) -> String {
    let differences = &explanation.differences;
    let are_many = |name: fn(&Difference) -> &Option<String>| {
        BTreeSet::from_iter(differences.iter().flat_map(name)).len() > 1
    };
    let (shows_task, shows_test) = (are_many(|d| &d.task), are_many(|d| &d.test));
    let cells = |difference: &Difference| {
        let Difference { task, test, .. } = difference.clone();
        let [baseline, value] = [&difference.baseline, &difference.value]
            .map(|value| value.as_deref().unwrap_or("(none)").to_owned());
        [
            difference.kind.to_string(),
            task.filter(|_| shows_task).unwrap_or_default(),
            test.filter(|_| shows_test).unwrap_or_default(),
            difference.name.clone(),
            baseline,
            value,
            or_blank(difference.percent, percent),
            difference.place.clone().unwrap_or_default(),
        ]
    };
    let headings = [
        "KIND",
        "TASK",
        "TEST",
        "WHAT",
        "BASELINE",
        "THIS BUILD",
        "CHANGE>",
        "WHERE",
    ];
    let against = explanation.against.as_deref().unwrap_or_default();
    let heading = format!("build {} against {against}", explanation.build);
    let mut parts = vec![one_line(&heading).into_owned()];
    parts.push(match differences.is_empty() {
        true => "nothing that was recorded differs".to_owned(),
        false => table(headings, &Vec::from_iter(differences.iter().map(cells))),
    });
    let notes = Vec::from_iter(explanation.notes.iter().map(|note| one_line(note)));
    parts.extend((!notes.is_empty()).then(|| notes.join("\n")));
    parts.join("\n\n")
}
