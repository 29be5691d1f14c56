//! Looks for errors and elections in the servers' logs, text or JSON.

use std::borrow::Cow;
use std::collections::HashMap;

use jiff::Timestamp;
use perflane_formats::report::Check;
use perflane_formats::results::excerpt;
use serde::Deserialize;
use serde_json::Value;

use crate::base::lines::for_each_line;
use crate::config::{Config, ConfigError};
use crate::reports::evidence::{Evidence, Windows, base_name};

const QUOTED: usize = 20;

struct Rules {
    severities: Vec<String>,
    bad: Vec<String>,
    harmless: Vec<String>,
}

pub(crate) fn check(config: &Config, evidence: &Evidence) -> Result<Vec<Check>, ConfigError> {
    let rules = Rules::read(config)?;
    let logs = evidence
        .files
        .iter()
        .filter(|file| matches!(base_name(file), "mongod.log" | "mongos.log"));
    Ok(logs.map(|file| check_log(file, &rules, evidence)).collect())
}

fn check_log(file: &str, rules: &Rules, evidence: &Evidence) -> Check {
    let (mut count, mut quotes, mut is_readable) = (0, String::new(), false);
    let read = for_each_line(&evidence.reports.join(file), |number, line| {
        let Some(parsed) = Line::parse(line) else {
            return;
        };
        is_readable = is_readable || parsed.time.parse::<Timestamp>().is_ok();
        if rules.is_bad(&parsed, &evidence.windows) {
            count += 1;
            if count <= QUOTED {
                quotes += &format!("\nline {number}: {}", excerpt(line));
            }
        }
    });
    match read {
        Err(error) => Check::new(file, false, format!("cannot read the log: {error}")),
        Ok(()) if !is_readable => Check::new(
            file,
            false,
            "There is no line in a log format of mongod's, so none could be checked.",
        ),
        Ok(()) if count > QUOTED => Check::new(
            file,
            false,
            format!("Bad lines: {count}, of which the first are:{quotes}"),
        ),
        Ok(()) => Check::new(file, count == 0, format!("Bad lines: {count}{quotes}")),
    }
}

impl Rules {
    fn read(config: &Config) -> Result<Self, ConfigError> {
        let list = |key| {
            config
                .read_opt::<Vec<String>>(&format!("analysis.rules.{key}"))
                .map(Option::unwrap_or_default)
        };
        let lower = |texts: Vec<String>| texts.iter().map(|text| text.to_lowercase()).collect();
        let mut by_task: HashMap<String, Vec<String>> = config
            .read_opt("analysis.rules.bad_messages_by_task")?
            .unwrap_or_default();
        let task: String = config
            .read_opt("test_control.task_name")?
            .unwrap_or_default();
        Ok(Self {
            severities: list("bad_log_types")?,
            bad: lower(
                by_task
                    .remove(&task)
                    .map_or_else(|| list("bad_messages"), Ok)?,
            ),
            harmless: lower(list("harmless_messages")?),
        })
    }

    fn is_bad(&self, line: &Line<'_>, windows: &Windows) -> bool {
        let text = line.text.to_lowercase();
        let has_any = |phrases: &[String]| phrases.iter().any(|phrase| text.contains(phrase));
        let suspect = self
            .severities
            .iter()
            .any(|severity| *severity == line.severity)
            || has_any(&self.bad);
        // A fatal line counts outside the tests too, because it means that the server ended.
        let counts =
            |time: Timestamp| line.severity == "F" || windows.contain(time.as_millisecond());
        suspect && !has_any(&self.harmless) && line.time.parse().is_ok_and(counts)
    }
}

struct Line<'a> {
    time: Cow<'a, str>,
    severity: &'a str,
    text: Cow<'a, str>,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        if line.starts_with('{') {
            return Self::parse_json(line);
        }
        let word = |text: &'a str| text.trim_start().split_once(' ');
        let (time, rest) = word(line)?;
        let (severity, rest) = word(rest)?;
        let (_component, text) = word(rest)?;
        Some(Self {
            time: time.into(),
            severity,
            text: text.into(),
        })
    }

    fn parse_json(line: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Entry<'a> {
            t: Time,
            s: &'a str,
            #[serde(borrow)]
            msg: Cow<'a, str>,
        }
        #[derive(Deserialize)]
        struct Time {
            #[serde(rename = "$date")]
            date: String,
        }
        let Entry { t, s, mut msg } = serde_json::from_str(line).ok()?;
        // Attributes can be large, so they are parsed only for a message that names them.
        if msg.contains('{') {
            msg = fill(&msg, &serde_json::from_str::<Value>(line).ok()?["attr"]).into();
        }
        Some(Self {
            time: t.date.into(),
            severity: s,
            text: msg,
        })
    }
}

/// Puts attributes in the place of `{name}`. A bare `{}` stands for the one called `message`.
fn fill(template: &str, attributes: &Value) -> String {
    const MAX_PLACES: usize = 32;
    let mut parts = template.splitn(MAX_PLACES, '{');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let named = part.split_once('}').and_then(|(name, rest)| {
            Some((
                attributes.get(if name.is_empty() { "message" } else { name })?,
                rest,
            ))
        });
        match named {
            Some((Value::String(value), rest)) => text.extend([value, rest]),
            Some((value, rest)) => text.extend([&value.to_string(), rest]),
            None => text.extend(["{", part]),
        }
    }
    text
}
