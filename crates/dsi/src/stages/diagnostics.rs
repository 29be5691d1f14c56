//! The state of the hosts at the end of a task.

use std::time::Duration;

use futures::future::join_all;

use crate::base::error::Result;
use crate::host::{Command, Tail};
use crate::runtime::task_run::{GRACE, TaskRun, write_file};

const DIAGNOSTICS: &str = r#"show() { printf '\n$ %s\n' "$*"; "$@" 2>&1; }
show uname -a
show uptime
show df -Pk . data/
show df -Pi . data/
show du -sk data/*
show grep -E '^(Mem|Swap|Dirty|AnonHuge)' /proc/meminfo
show nproc
show ulimit -a
show cat /sys/kernel/mm/transparent_hugepage/enabled
"#;
/// Read only on a machine of the cluster's own, since they may show other users' work.
const KERNEL_MESSAGES: &str = "show dmesg | tail -n 50\n";

/// Notes the state of every host, disk space included, in `reports/diagnostics/`.
pub(crate) async fn record(run: &TaskRun) {
    let (run, _timer) = &run.with_grace(GRACE);
    let notes = run.hosts.distinct().into_iter().map(|host| async move {
        let script = format!(
            "{DIAGNOSTICS}{}",
            if host.may_tune() { KERNEL_MESSAGES } else { "" }
        );
        let command = Command::new(script).timeout(Duration::from_secs(30));
        let mut output = Tail::new(1 << 20);
        let text = match host.run(&command, &mut output, run.cancel()).await {
            Ok(_) => output.text(),
            Err(error) => format!("{error}\n"),
        };
        write_file(
            &run.reports()
                .join("diagnostics")
                .join(format!("{}.txt", host.name())),
            text,
        )
    });
    for error in join_all(notes).await.into_iter().filter_map(Result::err) {
        tracing::warn!("{error}");
    }
}
