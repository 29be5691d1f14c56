//! The `workload_setup` stage: putting on the hosts what the tests need.

use std::time::UNIX_EPOCH;

use perflane_formats::results::Format;

use crate::base::error::{Blame, OrBlame, Result};
use crate::base::released::TYPES;
use crate::host::{Command, Host, quote};
use crate::provider::local::own_binary;
use crate::runtime::hooks;
use crate::runtime::network_delays;
use crate::runtime::task_run::TaskRun;

/// Runs `workload_setup.<type>` once for each type of test, in the order of first use.
pub(crate) async fn run(run: &TaskRun) -> Result<()> {
    let config = &run.config;
    config.check_ids("workload_setup")?;
    let mut sections: Vec<String> = Vec::new();
    for entry in config.items("test_control.run")? {
        let kind: String = config.read(&format!("{entry}.type"))?;
        let section = format!("workload_setup.{kind}");
        let known = config.keys("workload_setup")?;
        if !known.contains(&kind) {
            // Only DSI's workloads have to be installed by this stage.
            if kind.parse::<Format>().is_ok() && !TYPES.contains(&&*kind) {
                continue;
            }
            let hint = perflane_formats::did_you_mean(&kind, &known);
            let cause =
                format!("workload_setup has no section for `{kind}`, not even an empty one{hint}");
            return Err(config.refuse(&format!("{entry}.type"), cause));
        }
        if !sections.contains(&section) {
            hooks::check(run, &section)?;
            sections.push(section);
        }
    }
    network_delays::clear(run).await?;
    for section in sections {
        hooks::run(run, &section, "workload_setup").await?;
    }
    Ok(())
}

/// Gives the workload client the files that the build ships.
pub(crate) async fn ship_files(run: &TaskRun) -> Result<()> {
    run.upload_files(&**run.client()).await
}

/// Puts this binary on the `PATH` of a host that is another machine, unless it is there already.
pub(crate) async fn ship_perflane(run: &TaskRun, host: &dyn Host) -> Result<()> {
    if host.is_local() {
        return Ok(());
    }
    let binary = own_binary()?;
    let file = binary.metadata().or_infrastructure(binary.display())?;
    let changed = file
        .modified()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let kept = format!(
        "{}/.perflane/perflane-{}-{}",
        host.home(),
        file.len(),
        changed.unwrap_or_default().as_secs()
    );
    let shell = |script: String| async move {
        host.check(&Command::new(script), Blame::Infrastructure, run.cancel())
            .await
    };
    let quoted = quote(&kept);
    if !shell(format!(
        "if [ -x {quoted} ]; then echo kept; else rm -f .perflane/perflane-*; fi"
    ))
    .await?
    .contains("kept")
    {
        run.cancellable(host.upload(&binary, &format!("{kept}.new")))
            .await?;
        shell(format!("mv {quoted}.new {quoted}")).await?;
    }
    shell(format!("mkdir -p bin && ln -sf {quoted} bin/perflane"))
        .await
        .map(drop)
}
