//! The `service_setup` module: servers that are declared in YAML alone.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use perflane_formats::yaml::Node;
use perflane_formats::{Error as FileError, duration};
use regex::Regex;
use serde::Deserialize;

use super::{Config, ConfigError};
use crate::base::stage::SERVICE_SETUP as MODULE;

pub(crate) const SERVICES: &str = "service_setup.services";

/// The keys of the module, besides its hooks.
pub(crate) const KEYS: [&str; 5] = [
    "services",
    "timeouts",
    "check_every",
    "restart_between_tests",
    "network_delays",
];

/// One entry of `service_setup.services`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ServiceSpec {
    pub(crate) id: String,
    pub(crate) start: String,
    pub(crate) ready: String,
    /// Read with [`one_or_many`], like `logs` and `fatal`.
    #[serde(default)]
    pub(crate) hosts: Node,
    pub(crate) install: Option<String>,
    pub(crate) init: Option<String>,
    pub(crate) reset: Option<String>,
    pub(crate) stop: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) user: Option<String>,
    #[serde(default)]
    logs: Node,
    #[serde(default)]
    fatal: Node,
}

impl ServiceSpec {
    pub(crate) fn read_all(config: &Config) -> Result<Vec<Self>, ConfigError> {
        Ok(Self::parse_all(&config.get(SERVICES)?)?)
    }

    fn parse_all(list: &Node) -> Result<Vec<Self>, FileError> {
        let specs: Vec<Self> = list.to()?;
        let mut variables = HashMap::new();
        for (spec, node) in specs.iter().zip(list.items()) {
            for (key, script) in [("start", &spec.start), ("ready", &spec.ready)] {
                if script.trim().is_empty() {
                    let place = node.get(key).unwrap_or(node);
                    return Err(place.error(format!("`{key}` needs a command")));
                }
            }
            if let Some(other) = variables.insert(variable_prefix(&spec.id), &spec.id) {
                let (id, prefix) = (&spec.id, variable_prefix(other));
                return Err(node.error(format!(
                    "the ids `{other}` and `{id}` both give the variable {prefix}_HOST"
                )));
            }
            one_or_many(&spec.hosts)
                .iter()
                .try_for_each(|name| name.to::<String>().map(drop))?;
            spec.logs()?;
            // A reference to what a stage records is resolved only once the task runs.
            let is_whole = |node: &&Node| node.as_str().is_none_or(|text| !text.contains("${"));
            let mut patterns = one_or_many(&spec.fatal).iter().filter(is_whole);
            patterns.try_for_each(|node| pattern(node).map(drop))?;
        }
        Ok(specs)
    }

    /// Paths or globs of the files that it logs to, besides what it prints.
    pub(crate) fn logs(&self) -> Result<Vec<String>, FileError> {
        one_or_many(&self.logs).iter().map(Node::to).collect()
    }

    pub(crate) fn fatal(&self) -> Result<Vec<Regex>, FileError> {
        one_or_many(&self.fatal).iter().map(pattern).collect()
    }
}

fn pattern(node: &Node) -> Result<Regex, FileError> {
    let invalid = |cause| node.error(format!("`fatal` needs a regular expression: {cause}"));
    Regex::new(&node.to::<String>()?).map_err(invalid)
}

/// The items of a list, or a single value as a list of one.
pub(crate) fn one_or_many(node: &Node) -> &[Node] {
    match node.as_list() {
        Some(items) => items,
        None if node.is_null() => &[],
        None => std::slice::from_ref(node),
    }
}

/// `PERFLANE_SERVICE_WEB_CACHE` for the id `web-cache`.
pub(crate) fn variable_prefix(id: &str) -> String {
    format!("PERFLANE_SERVICE_{}", id.to_uppercase().replace('-', "_"))
}

/// `service_setup.timeouts`.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Timeouts {
    /// For each of `install`, `init` and `reset`.
    #[serde(with = "duration")]
    pub(crate) prepare: Duration,
    #[serde(with = "duration")]
    pub(crate) start: Duration,
    /// How long a started service may fail `ready`.
    #[serde(with = "duration")]
    pub(crate) answer: Duration,
    #[serde(with = "duration")]
    pub(crate) stop: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            prepare: Duration::from_secs(3600),
            start: Duration::from_secs(120),
            answer: Duration::from_secs(15),
            stop: Duration::from_secs(30),
        }
    }
}

/// The settings that all services of a task share.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) timeouts: Timeouts,
    /// `None` if services are checked only after a test.
    pub(crate) check_every: Option<Duration>,
    pub(crate) restart_between_tests: Option<bool>,
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let key = |name: &str| format!("{MODULE}.{name}");
        let every = match config.read_opt::<String>(&key("check_every"))? {
            Some(text) => {
                duration::parse(&text).map_err(|cause| config.error(&key("check_every"), cause))?
            }
            None => Duration::from_secs(5),
        };
        Ok(Self {
            timeouts: config.read_opt(&key("timeouts"))?.unwrap_or_default(),
            check_every: Some(every).filter(|every| !every.is_zero()),
            restart_between_tests: config.read_opt(&key("restart_between_tests"))?,
        })
    }
}

/// Finds the mistakes that show before there are hosts, so that a build is refused at once.
pub(crate) fn check(config: &Config) -> Result<(), ConfigError> {
    /// A reference without a dot names no setting, so it was meant for the shell.
    static SHELL_VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{[^.${}]+\}").expect("the pattern is fixed"));

    if !config.has_service_setup() {
        return Ok(());
    }
    let list = config.find_partial(SERVICES)?.unwrap_or_default();
    if one_or_many(&list).is_empty() {
        let cause = "expected a list of services, each with an `id`, a `start` and a `ready`";
        return Err(config.error(SERVICES, cause));
    }
    ServiceSpec::parse_all(&list)?;
    for (index, service) in list.items().iter().enumerate() {
        for (key, value) in service.entries() {
            if value
                .as_str()
                .is_some_and(|text| SHELL_VARIABLE.is_match(text))
            {
                config.get(&format!("{SERVICES}.{index}.{key}"))?;
            }
        }
    }
    Settings::read(config).map(drop)
}
