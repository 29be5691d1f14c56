//! Hooks: lists of things to do at a point of a task, on hosts or to the database.

mod commands;
mod mongo_shell;

use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Arc;

use futures::future::join_all;
use perflane_formats::did_you_mean;
use perflane_formats::yaml::Node;

use crate::error::{Blame, Error, OrBlame, Result};
use crate::host::Host;
use crate::machines::{CLIENTS, SERVER_GROUPS, distinct};
use crate::run::Run;
use crate::{atlas, mongodb, network_delays};

/// Holds the output of every hook of a work directory.
const LOG: &str = "hooks.log";

/// The entries that have no host as their target.
const ACTIONS: [&str; 5] = [
    "restart_mongodb",
    "mongodb_command",
    "add_member",
    "network_delays",
    "on_atlas",
];

/// The hooks that `mongodb_setup` and `test_control` may each have.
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
pub(crate) async fn run(run: &Run, path: &str, prefix: &str) -> Result<()> {
    for entry in run.config.items(path)? {
        run_entry(run, &entry, prefix).await?;
    }
    Ok(())
}

/// Runs a hook whose own failure must not hide the one that it is there to look into.
pub(crate) async fn run_regardless(run: &Run, path: &str, prefix: &str) {
    if let Err(error) = self::run(run, path, prefix).await {
        report(run, prefix, error);
    }
}

/// Logs an error that does not end the task.
pub(crate) fn report(run: &Run, prefix: &str, error: Error) {
    let error = run.redact_error(error);
    tracing::warn!("{error}");
    let _ = log(run, prefix, "perflane", &error.to_string());
}

/// Runs the hook of this name in `mongodb_setup`, and then the one in `test_control`.
pub(crate) async fn run_both(run: &Run, name: &str, prefix: &str) -> Result<()> {
    for module in ["mongodb_setup", "test_control"] {
        self::run(run, &format!("{module}.{name}"), prefix).await?;
    }
    Ok(())
}

pub(crate) async fn run_cluster_hook(run: &Run, name: &str) -> Result<()> {
    run_both(run, name, name).await
}

pub(crate) fn has_cluster_hook(run: &Run, name: &str) -> Result<bool> {
    let entries = |module| run.config.len(&format!("{module}.{name}"));
    Ok(entries("mongodb_setup")? + entries("test_control")? > 0)
}

/// The keys of an entry that say what to do.
fn steps(run: &Run, entry: &str) -> Result<Vec<String>> {
    let mut keys = run.config.keys(entry)?;
    keys.retain(|key| !(key == "at" && entry.contains(".during_test.")));
    Ok(keys)
}

pub(crate) async fn run_entry(run: &Run, entry: &str, prefix: &str) -> Result<()> {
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
pub(crate) async fn run_request(run: &Run, entry: &Node, prefix: &str) -> Result<()> {
    if entry.entries().next().is_none() {
        return Err(Error::input(
            "expected a map such as {\"restart_mongodb\": {...}}",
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
    run: &'a Run,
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
                let commands = commands::parse(request)?;
                let each = hosts
                    .iter()
                    .map(|host| commands::run_all(run, &**host, &commands, prefix));
                join_all(each).await.into_iter().collect()
            }
            (None, "restart_mongodb") if prefix.ends_with("_cluster_restart") => Err(request
                .error("a restart inside a restart would never end")
                .into()),
            (None, "restart_mongodb") => mongodb::restart(run, request).await,
            (None, "network_delays") => network_delays::apply(run, request).await,
            (None, "on_atlas") => atlas::hook(run, request, prefix).await,
            (None, "add_member") => mongodb::add_member(run, request).await,
            (None, _) => log(
                run,
                prefix,
                "the database",
                &mongodb::send_command(run, request).await?,
            ),
        }
    })
}

/// The hosts that `key` names, or `None` if it is an action.
fn targets(run: &Run, key: &str) -> Result<Option<Hosts>, String> {
    if ACTIONS.contains(&key) {
        return Ok(None);
    }
    let all = run.machines.all().iter();
    let is_group = |name: &str| {
        name == CLIENTS
            || SERVER_GROUPS.contains(&name)
            || run.machines.group(name).next().is_some()
    };
    let hosts: Vec<_> = match key.strip_prefix("on_") {
        Some("localhost") => vec![&run.localhost],
        Some(CLIENTS) if run.machines.group(CLIENTS).next().is_none() => vec![run.client()],
        Some("all_hosts") => distinct(all),
        Some("all_servers" | "servers") => {
            distinct(all.filter(|machine| SERVER_GROUPS.contains(&machine.group.as_str())))
        }
        Some(group) if is_group(group) => distinct(all.filter(|machine| machine.group == group)),
        other => {
            let named = other
                .map(|id| mongodb::hosts_of(run, id))
                .unwrap_or_default();
            return if named.is_empty() {
                Err(unknown_target(key))
            } else {
                Ok(Some(named))
            };
        }
    };
    Ok(Some(hosts.into_iter().cloned().collect()))
}

fn unknown_target(key: &str) -> String {
    let groups =
        SERVER_GROUPS
            .into_iter()
            .chain([CLIENTS, "all_servers", "all_hosts", "localhost"]);
    let known: Vec<_> = groups
        .map(|group| format!("on_{group}"))
        .chain(ACTIONS.map(String::from))
        .collect();
    format!(
        "`{key}` is neither an action nor a group or id of hosts{}",
        did_you_mean(key, &known)
    )
}

/// Refuses unknown targets and commands now, rather than hours into a task.
pub(crate) fn check(run: &Run, path: &str) -> Result<()> {
    for entry in run.config.items(path)? {
        for key in steps(run, &entry)? {
            let path = format!("{entry}.{key}");
            if targets(run, &key)
                .map_err(|cause| run.config.refuse(&path, cause))?
                .is_some()
            {
                for name in run.config.keys(&path)? {
                    commands::check_name(&name)
                        .map_err(|cause| run.config.refuse(&format!("{path}.{name}"), cause))?;
                }
            }
        }
    }
    Ok(())
}

/// Checks the hooks of `module`, and the spelling of their names and of its other `keys`.
pub(crate) fn check_module(run: &Run, module: &str, keys: &[&str]) -> Result<()> {
    run.config
        .refuse_misspellings(module, &[keys, &MODULE_HOOKS].concat())?;
    run.config.check_ids(module)?;
    MODULE_HOOKS
        .iter()
        .try_for_each(|hook| check(run, &format!("{module}.{hook}")))
}

fn log(run: &Run, prefix: &str, place: &str, output: &str) -> Result<()> {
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
