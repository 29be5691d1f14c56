//! `metrics:` in a build file: what users say about metrics, by glob.

use globset::{Glob, GlobMatcher};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Share;
use crate::perf::Better;

/// What is said about the metrics that one glob matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MetricRule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub better: Option<Better>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<Share>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignore: Option<bool>,
}

/// The rules of one `metrics:` mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MetricRules(IndexMap<NamePattern, MetricRule>);

impl MetricRules {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rule for `name`, key by key: a later layer wins, then the more specific glob, then the
    /// later one.
    pub fn rule_for(layers: &[Self], name: &str) -> MetricRule {
        let mut rule = MetricRule::default();
        for layer in layers {
            let mut matching: Vec<_> = layer
                .0
                .iter()
                .filter(|(glob, _)| glob.matches(name))
                .collect();
            matching.sort_by_key(|(glob, _)| glob.specificity(name));
            for (_, over) in matching {
                rule = MetricRule {
                    better: over.better.or(rule.better),
                    unit: over.unit.clone().or(rule.unit),
                    threshold: over.threshold.or(rule.threshold),
                    ignore: over.ignore.or(rule.ignore),
                };
            }
        }
        rule
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct NamePattern(GlobMatcher);

impl NamePattern {
    fn text(&self) -> &str {
        self.0.glob().glob()
    }

    /// A name such as `test_sort[100]` matches itself, although as a glob it would not.
    fn matches(&self, name: &str) -> bool {
        self.text() == name || self.0.is_match(name)
    }

    fn specificity(&self, name: &str) -> (bool, usize) {
        let fixed = self.text().chars().filter(|c| !matches!(c, '*' | '?'));
        (self.text() == name, fixed.count())
    }
}

impl TryFrom<String> for NamePattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(Glob::new(&text)?.compile_matcher()))
    }
}

impl From<NamePattern> for String {
    fn from(pattern: NamePattern) -> Self {
        pattern.text().to_owned()
    }
}

impl PartialEq for NamePattern {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for NamePattern {}

impl std::hash::Hash for NamePattern {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.text().hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(json: &str) -> MetricRules {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn the_task_and_then_the_more_specific_glob_win_key_by_key() {
        let layers = [
            rules(r#"{"lock_wait": {"unit": "s", "threshold": "1%"}}"#),
            rules(r#"{"*_wait": {"better": "lower"}, "*": {"better": "higher", "unit": "ms"}}"#),
        ];
        let rule = MetricRules::rule_for(&layers, "lock_wait");
        assert_eq!(
            serde_json::to_string(&rule).unwrap(),
            r#"{"better":"lower","unit":"ms","threshold":"1%"}"#
        );
    }

    #[test]
    fn a_name_with_brackets_matches_itself() {
        let layers = [rules(r#"{"sort[100]": {"ignore": true}}"#)];
        assert_eq!(
            MetricRules::rule_for(&layers, "sort[100]").ignore,
            Some(true)
        );
        assert_eq!(MetricRules::rule_for(&layers, "sort[200]").ignore, None);
    }
}
