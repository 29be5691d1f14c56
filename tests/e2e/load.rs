//! `perflane load` against a real mongod.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use mongodb::bson::{Document, doc};
use tempfile::TempDir;

use crate::support::installed;

struct Mongod {
    process: Child,
    url: String,
    dir: TempDir,
}

impl Mongod {
    fn start() -> Option<Self> {
        let dir = TempDir::new().unwrap();
        let address = unused_address();
        let process = Command::new(installed("mongod")?)
            .args(["--bind_ip", &address.ip().to_string()])
            .args(["--port", &address.port().to_string()])
            .args([
                "--nounixsocket",
                "--wiredTigerCacheSizeGB",
                "0.25",
                "--dbpath",
            ])
            .arg(dir.path())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let url = format!("mongodb://{address}/bench");
        let mut mongod = Self { process, url, dir };
        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(address).is_err() {
            assert!(mongod.process.try_wait().unwrap().is_none() && Instant::now() < deadline);
            std::thread::sleep(Duration::from_millis(50));
        }
        Some(mongod)
    }

    fn load(&self, arguments: &str) -> Ran {
        Ran::of(command(&self.url, arguments).current_dir(&self.dir))
    }
}

impl Drop for Mongod {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// On an address that no outgoing connection uses, so the port stays free.
fn unused_address() -> std::net::SocketAddr {
    TcpListener::bind("127.0.0.77:0")
        .unwrap()
        .local_addr()
        .unwrap()
}

fn command(url: &str, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perflane"));
    command
        .arg("load")
        .args(arguments.split(' '))
        .env("PERFLANE_MONGODB_URL", url);
    command
}

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn exits(self, code: i32, saying: &str) -> Self {
        assert!(self.code == code && self.err.contains(saying), "{self:#?}");
        self
    }

    fn figure(&self, name: &str) -> f64 {
        let value = self
            .out
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(", "));
        value.map_or(0.0, |value| value.parse().unwrap())
    }
}

#[tokio::test]
async fn the_core_workloads_run_against_the_records_that_were_loaded() {
    let Some(mongod) = Mongod::start() else {
        return;
    };
    let loaded = mongod
        .load("load mongodb -P a -p batchsize=64 -p fieldcount=3 -p fieldlength=7 -threads 3");
    assert_eq!(loaded.exits(0, "").figure("[INSERT], Return=OK"), 1000.0);

    let client = mongodb::Client::with_uri_str(&mongod.url).await.unwrap();
    let table = client.database("bench").collection::<Document>("usertable");
    assert_eq!(table.count_documents(doc! {}).await.unwrap(), 1000);
    let first = table
        .find_one(doc! {"_id": "user6284781860667377211"})
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (
            first.len(),
            first.get_binary_generic("field2").unwrap().len()
        ),
        (4, 7)
    );

    for (name, reads) in [
        ("a", 400.0..=600.0),
        ("workloads/workloadb", 900.0..=990.0),
        ("c", 1000.0..=1000.0),
    ] {
        let ran = mongod
            .load(&format!("run -P {name} -threads 4 -s"))
            .exits(0, " sec: 1000 operations; ");
        let read = ran.figure("[READ], Operations");
        assert!(reads.contains(&read), "{ran:#?}");
        assert_eq!(read + ran.figure("[UPDATE], Operations"), 1000.0);
        assert!(ran.figure("[READ], 99thPercentileLatency(us)") > 0.0);
        assert!(ran.figure("[OVERALL], Throughput(ops/sec)") > 0.0);
        assert!(ran.out.contains("\nCommand line: -db mongodb -threads 4 "));
    }

    let file = "\u{feff}recordcount=1000\r\noperationcount=90\r\nthreadcount=2\r\nreadproportion=0\r\n\
        insertproportion=1\r\nscanproportion=1\r\nmaxscanlength=5\r\nreadmodifywriteproportion=1\r\n";
    std::fs::write(mongod.dir.path().join("mixed"), file).unwrap();
    let mixed = mongod.load("run -P mixed").exits(0, "");
    assert!(mixed.out.contains("-threads 2 "));
    assert!(
        mixed.figure("[SCAN], Return=OK") * mixed.figure("[READ-MODIFY-WRITE], Return=OK") > 0.0
    );
    let added = table.count_documents(doc! {}).await.unwrap() - 1000;
    assert_eq!(added as f64, mixed.figure("[INSERT], Return=OK"));

    let paced =
        mongod.load("run -P c -p operationcount=0 -p maxexecutiontime=2 -target 20 -threads 4");
    let paced = paced.exits(0, "");
    let most = paced.figure("[OVERALL], RunTime(ms)") / 50.0 + 2.0;
    assert!(
        most >= 42.0 && paced.figure("[READ], Operations") <= most,
        "{paced:#?}"
    );
}

#[test]
fn failed_operations_and_a_lost_server_end_with_a_report_and_their_own_status() {
    let Some(mut mongod) = Mongod::start() else {
        return;
    };
    let empty = mongod
        .load("run -P c -p operationcount=5")
        .exits(1, "run the load phase first");
    assert_eq!(empty.figure("[READ], Return=NOT_FOUND"), 5.0);

    mongod.load("load -p recordcount=20").exits(0, "");
    mongod
        .load("load -p recordcount=20")
        .exits(1, "drop the collection first");
    mongod
        .load("load -p recordcount=20 -p mongodb.upsert=true")
        .exits(0, "");
    mongod
        .load("run -p recordcount=40 -p operationcount=99 -p maxerrors=99")
        .exits(0, "");

    let url = format!("{}?serverSelectionTimeoutMS=3000", mongod.url);
    let mut running = command(
        &url,
        "run -p recordcount=20 -p maxexecutiontime=600 -target 50",
    );
    let mut running = running
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut out = BufReader::new(running.stdout.take().unwrap());
    let mut text = String::new();
    out.read_line(&mut text).unwrap();
    mongod.process.kill().unwrap();
    out.read_to_string(&mut text).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(3));
    assert!(text.contains("Return=ERROR"), "{text}");
}

#[test]
fn bad_input_and_an_unreachable_server_are_told_apart_and_show_no_password() {
    let address = unused_address();
    let url = format!("mongodb://me:hunter2@{address}/?serverSelectionTimeoutMS=200");
    for (arguments, code, saying) in [
        (
            "run -P a",
            3,
            format!("cannot use MongoDB at {address}").as_str(),
        ),
        ("run -P a -p recordcont=5", 2, "did you mean recordcount?"),
        ("run -P a -threads none", 2, "-threads: threadcount must be"),
        ("run -P missing.properties", 2, "missing.properties"),
        ("run -P a -p oops", 2, "KEY=VALUE"),
        (
            "run -P a -p mongodb.url=http://me:hunter2@127.0.0.1",
            2,
            "mongodb.url",
        ),
        ("load", 2, "set recordcount"),
    ] {
        let ran = Ran::of(&mut command(&url, arguments)).exits(code, saying);
        assert!(!format!("{ran:?}").contains("hunter2"), "{ran:#?}");
    }
}
