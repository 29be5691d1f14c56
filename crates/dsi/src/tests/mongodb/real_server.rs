//! The rules against what a real, current mongod writes.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use mongodb::bson::doc;
use perflane_formats::report::Status;

use crate::config::testing::{dir_with, load};
use crate::lifecycle::released::analyse as run;
use crate::services::mongodb::checks::rules;
use crate::services::mongodb::ftdc::Reader;

/// No outgoing connection uses this address, so a port stays free until mongod has started.
const ADDRESS: &str = "127.0.0.81";

/// The last part of each metric's path that the rules would read from the files in `dir`.
fn metrics_found(dir: &Path) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for file in fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| fs::File::open(entry.path()).ok())
    {
        let mut reader = Reader::new(file, rules::is_needed);
        while let Ok(Some(chunk)) = reader.next_chunk() {
            found.extend(
                chunk
                    .columns()
                    .filter_map(|(path, _)| Some(path.rsplit('.').next()?.to_owned())),
            );
        }
    }
    found
}

async fn analyse_a_server(role: &[&str]) {
    let dir = dir_with(&[("analysis.yml", "checks: [log, ftdc]")]);
    let home = dir.path().join("reports/a/mongod.0");
    fs::create_dir_all(&home).unwrap();
    let port = TcpListener::bind((ADDRESS, 0))
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let options = format!(
        "--bind_ip {ADDRESS} --port {port} --nounixsocket --replSet rs --oplogSize 16 --dbpath . --logpath mongod.log \
         --setParameter diagnosticDataCollectionPeriodMillis=100"
    );
    let Some(mongod) = crate::skip::installed("mongod") else {
        return;
    };
    let mut command = tokio::process::Command::new(mongod);
    command
        .args(options.split(' '))
        .args(role)
        .current_dir(&home)
        .stdout(Stdio::null())
        .kill_on_drop(true);
    let mut server = command.spawn().unwrap();
    let url = format!(
        "mongodb://{ADDRESS}:{port}/?directConnection=true&serverSelectionTimeoutMS=120000&heartbeatFrequencyMS=500"
    );
    let members = doc! {"_id": "rs", "members": [{"_id": 0, "host": format!("{ADDRESS}:{port}")}]};
    let client = mongodb::Client::with_uri_str(url).await.unwrap();
    client
        .database("admin")
        .run_command(doc! {"replSetInitiate": members})
        .await
        .unwrap();

    let needed = [
        "bytes currently in the cache",
        "current",
        "maxSize",
        "maximum bytes configured",
        "optimeDate",
        "size",
        "start",
        "state",
    ];
    let elected = || {
        fs::read_to_string(home.join("mongod.log"))
            .unwrap()
            .contains("Transition to primary complete")
    };
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        let found = metrics_found(&home.join("diagnostic.data"));
        if found.iter().eq(needed) && elected() {
            break;
        }
        assert!(Instant::now() < deadline, "found only {found:?}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    server.kill().await.unwrap();

    let [log, ftdc] = &run(&load(&dir)).unwrap().report.results[..] else {
        panic!("expected one check of each kind");
    };
    assert!(
        log.status == Status::Fail && log.log_raw.contains("Transition to primary complete"),
        "{log:?}"
    );
    // With no test's times known all times count, and a member passes through RECOVERING as it
    // starts.
    let mut findings = ftdc.log_raw.lines().filter(|line| {
        !line.contains("RECOVERING")
            && !line.contains("metrics.interim: the")
            && !line.ends_with("cut off")
    });
    assert!(
        findings.all(|line| line.starts_with("Read ") && !line.starts_with("Read 0")),
        "{ftdc:?}"
    );
}

#[tokio::test]
async fn a_replica_set_member_has_every_metric_that_the_rules_need() {
    analyse_a_server(&[]).await;
}

#[tokio::test]
async fn so_has_a_member_of_a_sharded_cluster() {
    analyse_a_server(&["--configsvr"]).await;
}
