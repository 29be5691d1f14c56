//! The interface for workers, on local hosts with no database.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::base::error::Blame;
use crate::base::outcome::TestStatus;
use crate::base::stage::Stage;
use crate::config::bootstrap;
use crate::config::library;
use crate::config::options::TaskOptions;
use crate::host::{Command, Ending};
use crate::lifecycle::archive::pack;
use crate::lifecycle::cluster::Cluster;
use crate::lifecycle::shell::Shell;
use crate::provider::context::Context;
use crate::provider::context::Event;

struct Worker {
    root: TempDir,
    context: Context,
}

impl Worker {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let context = Context::new("tester", root.path().join("cache"), library::shipped(None));
        Self { root, context }
    }

    fn lay_out(&self, name: &str, test_control: &str) -> PathBuf {
        let dir = self.root.path().join(name);
        fs::create_dir(&dir).unwrap();
        let text = format!(
            "infrastructure_provisioning: local\n{}: null\ntest_control: {test_control}\n",
            Stage::SERVICE_SETUP
        );
        fs::write(dir.join("bootstrap.yml"), text).unwrap();
        bootstrap::run(&dir, &self.context.library, None).unwrap();
        dir
    }

    async fn provision(&self, dir: &Path) -> Cluster {
        Cluster::provision(&self.context, dir, &TaskOptions::default())
            .await
            .unwrap()
    }
}

#[tokio::test]
async fn kept_hosts_show_a_task_nothing_of_the_one_before() {
    let worker = Worker::new();
    let first = worker.lay_out(
        "first",
        "{run: [{id: a, type: shell, cmd: 'touch left data/left'}]}",
    );
    let second = worker.lay_out(
        "second",
        "{run: [{id: b, type: shell, cmd: 'test ! -e left -a ! -e data/left && . shipped'}]}",
    );
    fs::write(second.join("shipped"), r#"echo ">>> answer : $ANSWER 1""#).unwrap();
    let options = TaskOptions {
        env: vec![("ANSWER".into(), "42".into())],
        files: vec!["shipped".into()],
        ..TaskOptions::default()
    };

    let mut cluster = worker.provision(&first).await;
    let outcome = cluster
        .run_task(&worker.context, &first, &TaskOptions::default())
        .await;
    assert!(outcome.passed(), "{outcome:?}");
    fs::remove_dir_all(first).unwrap();
    let outcome = cluster.run_task(&worker.context, &second, &options).await;
    cluster.teardown(&worker.context).await.unwrap();

    assert!(outcome.passed(), "{outcome:?}");
    assert_eq!(outcome.tests[0].metrics[0].value, 42.0);
    assert_eq!(
        fs::read_dir(worker.root.path().join("cache/hosts"))
            .unwrap()
            .count(),
        0
    );
}

const HANGS: &str =
    "{run: [{id: a, type: shell, cmd: sleep 600}, {id: b, type: shell, cmd: 'true'}]}";

#[tokio::test]
async fn a_timeout_is_the_tasks_fault() {
    let worker = Worker::new();
    let dir = worker.lay_out("task", HANGS);
    let options = TaskOptions {
        timeout: Some(Duration::from_millis(500)),
        ..TaskOptions::default()
    };

    let outcome = worker
        .provision(&dir)
        .await
        .run_task(&worker.context, &dir, &options)
        .await;

    let error = outcome.error.unwrap();
    assert_eq!(error.blame(), Blame::Test);
    assert!(
        error.to_string().contains("timed out after 500ms"),
        "{error}"
    );
    assert_eq!(outcome.tests[1].status, TestStatus::Skipped);
}

#[tokio::test]
async fn a_cancelled_task_still_leaves_its_evidence() {
    let mut worker = Worker::new();
    let dir = worker.lay_out("task", HANGS);
    let cancel = worker.context.cancel.clone();
    worker.context.progress = std::sync::Arc::new(move |event| {
        if matches!(event, Event::TestStarted { .. }) {
            cancel.cancel();
        }
    });

    let mut cluster = worker.provision(&dir).await;
    let outcome = cluster
        .run_task(&worker.context, &dir, &TaskOptions::default())
        .await;
    cluster.teardown(&worker.context).await.unwrap();

    assert_eq!(outcome.error.unwrap().blame(), Blame::Cancelled);
    let statuses: Vec<_> = outcome.tests.iter().map(|test| test.status).collect();
    assert_eq!(statuses, [TestStatus::Cancelled, TestStatus::Skipped]);
    let diagnostics =
        fs::read_to_string(dir.join("reports/diagnostics/workload_client.0.txt")).unwrap();
    assert!(diagnostics.contains("Available"), "{diagnostics}");
}

#[tokio::test]
async fn plain_commands_work_alike_on_the_worker_and_on_a_cluster() {
    let worker = Worker::new();
    let dir = worker.lay_out("task", "null");
    let options = TaskOptions {
        env: vec![("WORD".into(), "x".into())],
        ..TaskOptions::default()
    };
    let mut cluster = worker.provision(&dir).await;
    let shells = [
        cluster
            .deploy(&worker.context, &dir, &options)
            .await
            .unwrap(),
        Shell::on_worker(&worker.context, &dir, &options).unwrap(),
    ];
    for shell in shells {
        let list = shell.send("list", b"one\n").await.unwrap();
        let command = Command::new(r#"cp "$LIST" copy; echo "$WORD"; exit 3"#).env("LIST", list);
        let ran = shell
            .run(command, &dir.join("log"), &worker.context.cancel)
            .await
            .unwrap();
        assert_eq!((ran.ending, ran.tail.as_str()), (Ending::Exited(3), "x"));
        assert!(shell.fetch("copy", &dir.join("fetched")).await.unwrap());
        assert_eq!(fs::read_to_string(dir.join("fetched")).unwrap(), "one\n");
        shell.remove("copy").await.unwrap();
        assert!(!shell.fetch("copy", &dir.join("fetched")).await.unwrap());
        shell.finish().await.unwrap();
    }
}

#[tokio::test]
async fn an_archive_holds_no_secret_and_no_key() {
    let worker = Worker::new();
    let dir = worker.lay_out("task", "null");
    fs::write(dir.join("runtime_secret.yml"), "token: hunter2-hunter2").unwrap();
    fs::write(
        dir.join("id.pem"),
        "-----BEGIN RSA PRIVATE KEY-----\nabcd\n",
    )
    .unwrap();
    fs::write(dir.join("notes"), "it is hunter2-hunter2.").unwrap();
    let (archive, copy) = (dir.join("all.tgz"), worker.root.path().join("copy"));

    pack(&worker.context, &dir, &archive).await.unwrap();

    let unzipped = flate2::read::GzDecoder::new(fs::File::open(archive).unwrap());
    tar::Archive::new(unzipped).unpack(&copy).unwrap();
    assert_eq!(
        fs::read_to_string(copy.join("notes")).unwrap(),
        "it is REDACTED."
    );
    assert!(copy.join("bootstrap.yml").exists());
    for name in ["runtime_secret.yml", "id.pem", "all.tgz"] {
        assert!(!copy.join(name).exists(), "{name}");
    }
}
