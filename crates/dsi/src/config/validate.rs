//! The rules for keys, values and ids.

use std::collections::HashMap;

use perflane_formats::yaml::Node;
use perflane_formats::{Error as FileError, did_you_mean};

use super::{ConfigError, OVERRIDES, all_modules};

const NAME_RULE: &str = "must begin with a letter and hold only letters, digits, `_` and `-`";

/// Reports are filed under the name of a test or of a hook, so no test may take a hook's.
const HOOKS: [&str; 13] = [
    "pre_task",
    "post_task",
    "pre_test",
    "post_test",
    "between_tests",
    "upon_error",
    "workload_setup",
    "pre_cluster_start",
    "post_cluster_start",
    "pre_cluster_stop",
    "post_cluster_stop",
    "pre_cluster_restart",
    "post_cluster_restart",
];

/// Every fault of the file that the work directory knows as `name`.
pub(crate) fn check_file(name: &str, root: &Node) -> Vec<FileError> {
    // These hold what CI systems and stages report, which no one can correct by hand.
    if name.starts_with("runtime") || name.ends_with(".out.yml") {
        return Vec::new();
    }
    let mut faults = Vec::new();
    check_spelling(root, &mut faults);
    if name == "bootstrap.yml" {
        // Its inline modules and overrides become files of their own, each with its own ids.
        root.entries()
            .for_each(|(_, part)| Ids::default().check(part, &mut faults));
    } else {
        Ids::default().check(root, &mut faults);
    }
    if name == OVERRIDES {
        faults.extend(
            root.entries()
                .filter_map(|(key, node)| misspelt_module(key, node)),
        );
    }
    faults
}

/// The rules for ids alone, for a tree whose references are resolved.
pub(super) fn check_ids(root: &Node) -> Result<(), ConfigError> {
    let mut faults = Vec::new();
    Ids::default().check(root, &mut faults);
    ConfigError::unless_empty(faults)
}

/// An override of no module changes nothing. Other keys are allowed: they can hold anchors.
fn misspelt_module(key: &str, node: &Node) -> Option<FileError> {
    let hint = did_you_mean(key, all_modules());
    (all_modules().all(|module| module != key) && !hint.is_empty())
        .then(|| node.error(format!("there is no module `{key}` to override{hint}")))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn check_spelling(node: &Node, faults: &mut Vec<FileError>) {
    if node.as_str() == Some("None") {
        faults.push(node.error("the text `None` is refused; for no value, write null"));
    } else if node.is_date() {
        faults.push(node.error(format!(
            "{} is a date to YAML; put it in quotes",
            node.describe()
        )));
    }
    for (key, value) in node.entries() {
        let fault = if !is_name(key) {
            Some(NAME_RULE)
        } else if value.key_is_not_text() {
            Some("is not text to YAML; put it in quotes")
        } else {
            (key == "use_journal_mnt").then_some("is retired; write `journal_dir: null` instead")
        };
        faults.extend(fault.map(|fault| value.error(format!("the key `{key}` {fault}"))));
        check_spelling(value, faults);
    }
    node.items()
        .iter()
        .for_each(|item| check_spelling(item, faults));
}

/// The ids seen so far, and where.
#[derive(Default)]
struct Ids<'a>(HashMap<&'a str, &'a Node>);

impl<'a> Ids<'a> {
    fn check(&mut self, node: &'a Node, faults: &mut Vec<FileError>) {
        if let Some(id) = node.get("id") {
            faults.extend(
                self.fault(id)
                    .map(|fault| id.error(format!("the id {} {fault}", id.describe()))),
            );
        }
        for child in node.entries().map(|(_, value)| value).chain(node.items()) {
            self.check(child, faults);
        }
    }

    fn fault(&mut self, node: &'a Node) -> Option<String> {
        let Some(id) = node.as_str() else {
            return Some("must be text".to_owned());
        };
        if !is_name(id) && !id.contains("${") {
            return Some(NAME_RULE.to_owned());
        }
        if id.starts_with("on_") || HOOKS.contains(&id) {
            return Some(
                "is reserved: an id may not be the name of a hook or begin with `on_`".to_owned(),
            );
        }
        let first = self.0.insert(id, node)?;
        Some(first.file().zip(first.line()).map_or_else(
            || "is used twice".to_owned(),
            |(file, line)| format!("is already used at {file}:{line}"),
        ))
    }
}
