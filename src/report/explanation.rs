//! What differs between two builds, for a person to read.

use std::collections::BTreeSet;

use perflane_dispatcher::explain::{Difference, Explanation};

use super::comparison::percent;
use super::table::{or_blank, table};
use crate::console::one_line;

/// `--json` has the whole of a longer value.
const LONGEST_VALUE: usize = 60;

pub(crate) fn describe(explanation: &Explanation) -> String {
    let differences = &explanation.differences;
    let are_many = |name: fn(&Difference) -> &Option<String>| {
        BTreeSet::from_iter(differences.iter().flat_map(name)).len() > 1
    };
    let (shows_task, shows_test) = (are_many(|d| &d.task), are_many(|d| &d.test));
    let cells = |difference: &Difference| {
        let Difference { task, test, .. } = difference.clone();
        let [baseline, value] = abridged([&difference.baseline, &difference.value]);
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

/// Long values are cut to the part where they start to differ.
fn abridged(values: [&Option<String>; 2]) -> [String; 2] {
    let values = values.map(|v| Vec::from_iter(v.as_deref().unwrap_or("(none)").chars()));
    let pairs = values[0].iter().zip(&values[1]);
    let alike = pairs.take_while(|(a, b)| a == b).count();
    let start = match values.iter().any(|value| value.len() > LONGEST_VALUE) {
        true => alike.saturating_sub(LONGEST_VALUE / 3),
        false => 0,
    };
    values.map(|value| {
        let end = value.len().min(start + LONGEST_VALUE);
        let dots = |is_cut: bool| if is_cut { "…" } else { "" };
        let kept = String::from_iter(&value[start..end]);
        format!("{}{kept}{}", dots(start > 0), dots(end < value.len()))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn long_values_are_shown_where_they_differ() {
        let long = |word: &str| Some(format!("{}{word}{}", "é".repeat(100), "z".repeat(100)));
        let [old, new] = super::abridged([&long("-O2"), &long("-O0")]);
        assert!(
            old.contains("é-O2z") && new.contains("é-O0z"),
            "{old} {new}"
        );
        assert_eq!(old.chars().count(), 62);
        assert_eq!(
            super::abridged([&None, &Some("on".into())]),
            ["(none)", "on"]
        );
    }
}
