//! Hooks: lists of things to do at a point of a task, on hosts or to the services.

mod commands;

use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Arc;

use futures::future::join_all;
use perflane_formats::did_you_mean;
use perflane_formats::yaml::Node;

use crate::base::error::{Blame, Error, OrBlame, Result};
use crate::config::instances::{CLIENTS, is_server_group, standard_groups};
use crate::host::Host;
use crate::runtime::cluster_hosts::distinct;
use crate::runtime::network_delays;
use crate::runtime::service::Restart;
use crate::runtime::task_run::TaskRun;
use serde::Deserialize;

/// Holds the output of every hook of a work directory.
const LOG: &str = "hooks.log";

/// The entries that have no host as their target, besides those that a service adds.
const ACTIONS: [&str; 2] = ["restart_services", "network_delays"];

/// The hooks that `test_control` and a service's module may each have.
const MODULE_HOOKS: [&str; 13] = [
    "pre_cluster_start",
    "post_cluster_start",
    "pre_cluster_restart",
    "post_cluster_restart",
    "pre_cluster_stop",
    "post_cluster_stop",
    "upon_error",
    "pre_task",
    "between_tests",
    "pre_test",
    "during_test",
    "post_test",
    "post_task",
];

/// Runs the hook at `path`, up to its first error. What it fetches goes under `reports/<prefix>`.
pub(crate) async fn run(run: &TaskRun, path: &str, prefix: &str) -> Result<()> {
    for entry in run.config.items(path)? {
        run_entry(run, &entry, prefix).await?;
    }
    Ok(())
}

/// Runs a hook after an error. Its own failure is only logged, so that it does not replace that
/// error.
pub(crate) async fn run_regardless(run: &TaskRun, path: &str, prefix: &str) {
    if let Err(error) = self::run(run, path, prefix).await {
        report(run, prefix, error);
    }
}

/// Logs an error that does not end the task.
pub(crate) fn report(run: &TaskRun, prefix: &str, error: Error) {
    let error = run.redact_error(error);
    tracing::warn!("{error}");
    let _ = log(run, prefix, "perflane", &error.to_string());
}

/// Runs the hook of this name in a service's module, and then the one in `test_control`.
pub(crate) async fn run_cluster_hook(run: &TaskRun, module: &str, name: &str) -> Result<()> {
    for module in [module, "test_control"] {
        self::run(run, &format!("{module}.{name}"), name).await?;
    }
    Ok(())
}

pub(crate) fn has_cluster_hook(run: &TaskRun, module: &str, name: &str) -> Result<bool> {
    let entries = |module| run.config.len(&format!("{module}.{name}"));
    Ok(entries(module)? + entries("test_control")? > 0)
}

/// The keys of an entry that say what to do.
fn steps(run: &TaskRun, entry: &str) -> Result<Vec<String>> {
    let mut keys = run.config.keys(entry)?;
    keys.retain(|key| !(key == "at" && entry.contains(".during_test.")));
    Ok(keys)
}

pub(crate) async fn run_entry(run: &TaskRun, entry: &str, prefix: &str) -> Result<()> {
    for key in steps(run, entry)? {
        let path = format!("{entry}.{key}");
        let hosts = targets(run, &key).map_err(|cause| run.config.refuse(&path, cause))?;
        // An entry for a group that this cluster lacks may refer to hosts that it lacks.
        if hosts.as_ref().is_some_and(Vec::is_empty) {
            continue;
        }
        let request = run.config.get(&path)?;
        let done = perform(run, &key, hosts, &request, prefix).await;
        done.map_err(|error| match error.blame() {
            Blame::Input => error,
            _ => error.within(entry),
        })?;
    }
    Ok(())
}

/// Runs an entry that is in no file.
pub(crate) async fn run_request(run: &TaskRun, entry: &Node, prefix: &str) -> Result<()> {
    if entry.entries().next().is_none() {
        return Err(Error::input(
            "expected a map such as {\"restart_services\": {...}}",
        ));
    }
    for (key, request) in entry.entries() {
        perform(
            run,
            key,
            targets(run, key).map_err(Error::input)?,
            request,
            prefix,
        )
        .await?;
    }
    Ok(())
}

type Hosts = Vec<Arc<dyn Host>>;

/// Boxed, because a restart runs hooks of its own.
fn perform<'a>(
    run: &'a TaskRun,
    key: &'a str,
    hosts: Option<Hosts>,
    request: &'a Node,
    prefix: &'a str,
) -> futures::future::BoxFuture<'a, Result<()>> {
    Box::pin(async move {
        if run.cancel().is_cancelled() {
            return Err(Error::cancelled());
        }
        match (hosts, key) {
            (Some(hosts), _) => {
                let commands = commands::parse(run, request)?;
                let each = hosts
                    .iter()
                    .map(|host| commands::run_all(run, &**host, &commands, prefix));
                join_all(each).await.into_iter().collect()
            }
            (None, _) if key.starts_with("restart_") && prefix.ends_with("_cluster_restart") => {
                let cause = "a restart inside a restart would never end";
                Err(request.error(cause).into())
            }
            (None, "restart_services") => restart_services(run, request, prefix).await,
            (None, "network_delays") => network_delays::apply(run, request).await,
            (None, _) => {
                let mut extensions = run.services.hook_extensions();
                match extensions.find(|extension| extension.actions().contains(&key)) {
                    Some(extension) => extension.act(run, key, request, prefix).await,
                    None => Err(request.error(unknown_target(run, key)).into()),
                }
            }
        }
    })
}

async fn restart_services(run: &TaskRun, request: &Node, prefix: &str) -> Result<()> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Request {
        reset: bool,
        services: Vec<String>,
    }
    let Request { reset, services } = request.to::<Option<_>>()?.unwrap_or_default();
    if let Some(id) = services.iter().find(|id| hosts_of(run, id).is_empty()) {
        return Err(request
            .error(format!("no service has the id `{id}`"))
            .into());
    }
    let restart = Restart {
        reset,
        only: &services,
        prefix,
    };
    run.services.restart(run, &restart).await
}

fn actions(run: &TaskRun) -> impl Iterator<Item = &'static str> {
    let extensions = run.services.hook_extensions();
    let added = extensions.flat_map(|extension| extension.actions().iter().copied());
    added.chain(ACTIONS)
}

fn hosts_of(run: &TaskRun, id: &str) -> Hosts {
    let services = run.services.iter();
    services
        .flat_map(|service| service.hosts_of(run, id))
        .collect()
}

/// The hosts that `key` names, or `None` if it is an action.
fn targets(run: &TaskRun, key: &str) -> Result<Option<Hosts>, String> {
    if actions(run).any(|action| action == key) {
        return Ok(None);
    }
    let all = run.hosts.all().iter();
    let is_group = |name: &str| {
        standard_groups().any(|group| group == name) || run.hosts.group(name).next().is_some()
    };
    let hosts: Vec<_> = match key.strip_prefix("on_") {
        Some("localhost") => vec![&run.localhost],
        Some(CLIENTS) if run.hosts.group(CLIENTS).next().is_none() => vec![run.client()],
        Some("all_hosts") => distinct(all),
        Some("all_servers" | "servers") => {
            distinct(all.filter(|entry| is_server_group(&run.config, &entry.group)))
        }
        Some(group) if is_group(group) => distinct(all.filter(|entry| entry.group == group)),
        other => {
            let named = other.map(|id| hosts_of(run, id)).unwrap_or_default();
            return if named.is_empty() {
                Err(unknown_target(run, key))
            } else {
                Ok(Some(named))
            };
        }
    };
    Ok(Some(hosts.into_iter().cloned().collect()))
}

fn unknown_target(run: &TaskRun, key: &str) -> String {
    let groups = standard_groups().chain(["all_servers", "all_hosts", "localhost"]);
    let known: Vec<_> = groups
        .map(|group| format!("on_{group}"))
        .chain(actions(run).map(String::from))
        .collect();
    format!(
        "`{key}` is neither an action nor a group or id of hosts{}",
        did_you_mean(key, &known)
    )
}

/// Refuses unknown targets and commands now, rather than hours into a task.
pub(crate) fn check(run: &TaskRun, path: &str) -> Result<()> {
    for entry in run.config.items(path)? {
        for key in steps(run, &entry)? {
            let path = format!("{entry}.{key}");
            if targets(run, &key)
                .map_err(|cause| run.config.refuse(&path, cause))?
                .is_some()
            {
                for name in run.config.keys(&path)? {
                    commands::check_name(run, &name)
                        .map_err(|cause| run.config.refuse(&format!("{path}.{name}"), cause))?;
                }
            }
        }
    }
    Ok(())
}

/// Checks the hooks of `module`, and the spelling of their names and of its other `keys`.
pub(crate) fn check_module(run: &TaskRun, module: &str, keys: &[&str]) -> Result<()> {
    run.config
        .refuse_misspellings(module, &[keys, &MODULE_HOOKS].concat())?;
    run.config.check_ids(module)?;
    MODULE_HOOKS
        .iter()
        .try_for_each(|hook| check(run, &format!("{module}.{hook}")))
}

/// Adds the output of a hook, or of a command that prepares a service, to `hooks.log`.
pub(crate) fn log(run: &TaskRun, prefix: &str, place: &str, output: &str) -> Result<()> {
    if output.trim().is_empty() {
        return Ok(());
    }
    let text = run.redact(&format!(
        "--- {prefix} on {place} at {:.0}\n{}\n",
        jiff::Timestamp::now(),
        output.trim_end()
    ));
    tracing::debug!("{text}");
    let path = run.dir().join(LOG);
    let file = OpenOptions::new().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .or_infrastructure(format!("cannot write {}", path.display()))
}
