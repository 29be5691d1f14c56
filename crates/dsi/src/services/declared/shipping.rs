//! Gives the hosts the build's `--binary`.

use std::path::Path;

use futures::future::try_join_all;

use crate::base::error::{Blame, Result};
use crate::host::{Command, Host, quote};
use crate::runtime::task_run::TaskRun;

pub(super) const BINARY: &str = "PERFLANE_BINARY";

/// The build's binary on this machine.
fn local_binary(run: &TaskRun) -> Option<&Path> {
    let (_, path) = run.options.env.iter().rfind(|(name, _)| name == BINARY)?;
    Some(Path::new(path)).filter(|path| path.is_file())
}

/// Where another machine has its copy of the build's binary.
pub(super) fn remote_binary(run: &TaskRun, host: &dyn Host) -> Option<String> {
    let name = local_binary(run)
        .filter(|_| !host.is_local())?
        .file_name()?;
    // A service's directory has its host's name, and another home.
    let mut hosts = run.hosts.all().iter().map(|entry| &entry.host);
    let home = hosts.find(|other| other.name() == host.name())?.home();
    Some(format!("{home}/.perflane/binary/{}", name.display()))
}

pub(super) async fn ship(run: &TaskRun) -> Result<()> {
    let hosts = run.hosts.distinct().into_iter();
    let copies = hosts.map(|host| ship_binary(run, &**host));
    try_join_all(copies).await.map(drop)
}

async fn ship_binary(run: &TaskRun, host: &dyn Host) -> Result<()> {
    let (Some(source), Some(target)) = (local_binary(run), remote_binary(run, host)) else {
        return Ok(());
    };
    let shell = |script: String| async move {
        let command = Command::new(script);
        host.check(&command, Blame::Infrastructure, run.cancel())
            .await
    };
    // A worker names an upload by its digest, so a copy of that name has the same content.
    let name = source.file_name().unwrap_or_default().as_encoded_bytes();
    let is_digest = name.len() == 64 && name.iter().all(u8::is_ascii_hexdigit);
    let quoted = quote(&target);
    let probe = format!(
        "if {is_digest} && [ -f {quoted} ]; then echo kept; else rm -rf .perflane/binary; fi"
    );
    if shell(probe).await?.contains("kept") {
        return Ok(());
    }
    run.cancellable(host.upload(source, &format!("{target}.new")))
        .await?;
    shell(format!("mv {quoted}.new {quoted}")).await.map(drop)
}
