//! The `system_setup` stage: tunes the hosts that are ours to tune, and records the state of all.

mod settings;

use std::time::Duration;

use futures::future::try_join_all;
use perflane_formats::did_you_mean;
use perflane_formats::yaml::Node;

use self::settings::{Settings, Step};
use crate::base::error::{Blame, Result};
use crate::config::instances::{SERVERS, standard_groups};
use crate::host::{Command, Host, ROOT};
use crate::provider::Kind;
use crate::provider::host_names::HostNames;
use crate::runtime::cluster_hosts::ClusterHost;
use crate::runtime::hooks;
use crate::runtime::task_run::TaskRun;

const MODULE: &str = "system_setup";

/// Saves what it found, and what it applied, in `system_setup.out.yml`.
pub(crate) async fn run(run: &TaskRun) -> Result<()> {
    check_groups(run)?;
    let on_ec2 = Kind::wanted(&run.config, &run.context)? == Kind::Ec2;
    let limit = Duration::from_millis(run.config.read(&format!("{MODULE}.timeout_ms"))?);
    let all = run.hosts.all().iter();
    let addresses: Vec<_> = all
        .map(|one| (&*one.group, &*one.address.private_ip))
        .collect();
    let names = HostNames::read(&run.config)?.map(|names| names.lines(&addresses));

    // Every host's settings are checked before any host is changed. A machine that serves in
    // several groups is set up for the first.
    let (distinct, mut plans) = (run.hosts.distinct(), Vec::new());
    for machine in run.hosts.all() {
        let settings = Settings::read(&run.config, &machine.group, on_ec2)?;
        let mut steps = settings.steps()?;
        let lines = names.iter().filter(|lines| !lines.is_empty());
        steps.extend(lines.map(|lines| Step::call("host_names", lines)));
        if distinct
            .iter()
            .any(|host| host.name() == machine.host.name())
        {
            plans.push((machine, settings, steps));
        }
    }
    if changes_hosts(run) {
        let changes = plans
            .iter()
            .map(|(machine, _, steps)| apply(run, &*machine.host, steps, limit));
        try_join_all(changes).await?;
        post_provisioning(run).await?;
    }
    let hosts = plans
        .iter()
        .map(|(machine, settings, _)| describe(run, machine, settings, limit));
    run.save_out(MODULE, "hosts", Node::list(try_join_all(hosts).await?))
        .map(drop)
}

pub(crate) fn changes_hosts(run: &TaskRun) -> bool {
    let hosts = run.hosts.all();
    !hosts.is_empty() && hosts.iter().all(|machine| machine.host.may_tune())
}

/// This hook expects disks and packages to be ready and may change any tuning, so it follows
/// this stage's changes wherever there are any.
pub(crate) async fn post_provisioning(run: &TaskRun) -> Result<()> {
    hooks::run(
        run,
        "infrastructure_provisioning.post_provisioning",
        "post_provisioning",
    )
    .await
}

fn check_groups(run: &TaskRun) -> Result<()> {
    let present = run.hosts.all().iter().map(|machine| machine.group.as_str());
    let mut known: Vec<_> = present.collect();
    known.extend(
        standard_groups()
            .chain([SERVERS])
            .map(|group| group as &str),
    );
    let groups = run.config.keys(&format!("{MODULE}.groups"))?;
    match groups.iter().find(|group| !known.contains(&group.as_str())) {
        Some(group) => Err(run.config.refuse(
            &format!("{MODULE}.groups.{group}"),
            format!(
                "there is no such group of hosts{}",
                did_you_mean(group, &known)
            ),
        )),
        None => Ok(()),
    }
}

async fn apply(run: &TaskRun, host: &dyn Host, steps: &[Step], limit: Duration) -> Result<()> {
    for Step { name, script } in steps {
        tracing::debug!("{}: {}", host.name(), script.trim_end());
        let command =
            Command::new([ROOT, include_str!("steps.sh"), script].concat()).timeout(limit);
        let done = host
            .check(&command, Blame::Infrastructure, run.cancel())
            .await;
        done.map_err(|error| error.within(name))?;
    }
    Ok(())
}

async fn describe(
    run: &TaskRun,
    machine: &ClusterHost,
    settings: &Settings,
    limit: Duration,
) -> Result<Node> {
    let command = Command::new(include_str!("facts.sh")).timeout(limit);
    let facts = machine
        .host
        .check(&command, Blame::Infrastructure, run.cancel())
        .await?;
    let mut record = Node::map([("host", machine.host.name())]);
    for (name, value) in facts.lines().filter_map(|line| line.split_once('=')) {
        match value.parse::<i64>() {
            Ok(number) => record.insert(name, number),
            Err(_) if value.is_empty() => {}
            Err(_) => record.insert(name, value),
        }
    }
    if changes_hosts(run) {
        record.insert("applied", Node::from_serialize(settings)?);
    }
    Ok(record)
}
