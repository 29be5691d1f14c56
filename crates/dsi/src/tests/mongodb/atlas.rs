use std::fs;
use std::time::Duration;

use perflane_formats::yaml::{self, Node, RepeatedKeys};
use serde_json::json;
use tempfile::TempDir;

use crate::base::error::{Blame, Error};
use crate::base::outcome::TaskOutcome;
use crate::base::stage::Stage;
use crate::config::library;
use crate::lifecycle::by_hand;
use crate::provider::context::Context;
use crate::services::mongodb::atlas::fake::{self, CLIENT, KEYS};
use crate::services::mongodb::atlas::spec;

const OLD_FORM: &str = "{clusterType: SHARDED, numShards: 2, mongoDBMajorVersion: 8.0, diskSizeGB: 320,
    autoScaling: {diskGBEnabled: false}, providerBackupEnabled: 'True',
    providerSettings: {providerName: AWS, regionName: US_EAST_1, instanceSizeName: M30, diskIOPS: 3600}}";
/// Nothing listens on these, so the first stands in for the primary.
const NOWHERE: &str = "127.9.0.1:1,127.9.0.2:1/?authSource=admin&serverSelectionTimeoutMS=50";

struct Task {
    atlas: fake::Shared,
    context: Context,
    dir: TempDir,
}

impl Task {
    async fn new(secrets: &str, clusters: &str) -> Self {
        let (atlas, site) = fake::serve().await;
        atlas.lock().unwrap().connection_string = format!("mongodb://{NOWHERE}");
        let dir = TempDir::new().unwrap();
        let set_up = format!(
            "atlas: {{api: {{root: '{site}/api/atlas/v1.0/', group_id: project}}, clusters: {clusters}}}\n\
             timeouts: {{atlas_poll_ms: 1}}\npost_task: [on_atlas: {{retrieve_logs: true}}]"
        );
        let test = "run: [{id: one, type: shell, cmd: 'echo \"${mongodb_setup.out.atlas.clusters.0.mongodb_url}\"'}]";
        for (module, text) in [
            ("infrastructure_provisioning", "provider: local"),
            ("runtime_secret", secrets),
            ("mongodb_setup", &set_up),
            ("test_control", test),
        ] {
            fs::write(dir.path().join(format!("{module}.yml")), text).unwrap();
        }
        let context = Context::new(
            "worker 1",
            dir.path().join(".perflane"),
            library::shipped(None),
        );
        Self {
            atlas,
            context,
            dir,
        }
    }

    async fn all(&self) -> TaskOutcome {
        by_hand::run_all(
            &self.context,
            self.dir.path(),
            &[Stage::WorkloadSetup, Stage::Analysis],
        )
        .await
    }

    async fn stage(&self, stage: Stage) -> Option<Error> {
        by_hand::run_stage(&self.context, self.dir.path(), stage)
            .await
            .error
    }

    fn live(&self) -> usize {
        self.atlas.lock().unwrap().clusters.len()
    }
}

fn service_account() -> String {
    format!(
        "{{atlas_client_id: {}, atlas_client_secret: {}}}",
        CLIENT.0, CLIENT.1
    )
}

fn node(text: &str) -> Node {
    yaml::parse_bytes(text.as_bytes(), "test.yml", RepeatedKeys::Refuse).unwrap()
}

#[test]
fn dsis_form_becomes_todays_and_todays_is_kept() {
    let shard = json!({"regionConfigs": [{
        "providerName": "AWS", "regionName": "US_EAST_1", "priority": 7,
        "electableSpecs": {"instanceSize": "M30", "nodeCount": 3, "diskSizeGB": 320.0, "diskIOPS": 3600},
        "autoScaling": {"diskGB": {"enabled": false}},
    }]});
    let mut expected = json!({
        "name": "n", "clusterType": "SHARDED", "mongoDBMajorVersion": "8.0", "backupEnabled": true,
        "replicationSpecs": [shard, shard], "tags": [{"key": "perflane-owner", "value": "a-b"}],
    });
    assert_eq!(spec::body(&node(OLD_FORM), "n", "a/b").unwrap(), expected);
    let tags = expected.as_object_mut().unwrap().remove("tags").unwrap();
    let again = spec::body(&node(&expected.to_string()), "n", "a/b").unwrap();
    expected["tags"] = tags;
    assert_eq!(again, expected);
}

#[test]
fn every_cluster_type_of_dsis_library_translates() {
    let Some(file) =
        crate::config::testing::corpus("configurations/mongodb_setup/mongodb_setup.atlas.yml")
    else {
        return;
    };
    let file = yaml::read(file, RepeatedKeys::LastWins).unwrap();
    let types: Vec<_> = file
        .get("atlas_types")
        .unwrap()
        .entries()
        .filter(|(name, _)| name.ends_with("-repl"))
        .collect();
    assert!(types.len() > 20);
    for (name, clusters) in types {
        let body = spec::body(&clusters.items()[0], "n", "o").unwrap();
        let size =
            &body["replicationSpecs"][0]["regionConfigs"][0]["electableSpecs"]["instanceSize"];
        assert_eq!(size, name.trim_end_matches("-repl"));
    }
}

#[tokio::test]
async fn a_task_creates_uses_and_deletes_its_cluster_with_either_login_through_a_flaky_api() {
    let keys = format!(
        "{{atlas_api_public_key: {}, atlas_api_private_key: {}}}",
        KEYS.0, KEYS.1
    );
    for secrets in [service_account(), keys] {
        let task = Task::new(&secrets, &format!("[{OLD_FORM}]")).await;
        task.atlas.lock().unwrap().flaky = true;
        task.atlas.lock().unwrap().polls_to_idle = 3;
        let outcome = task.all().await;
        assert!(outcome.error.is_none(), "{:?}", outcome.error);

        let atlas = task.atlas.lock().unwrap();
        assert_eq!((atlas.created.len(), atlas.clusters.len()), (1, 0));
        let report =
            |name: &str| fs::read_to_string(task.dir.path().join("reports").join(name)).unwrap();
        assert!(report("one/test_output.log").starts_with(NOWHERE));
        let name = atlas.created[0]["name"].as_str().unwrap();
        assert_eq!(
            report(&format!("post_task/{name}/127.9.0.2-mongodb.log.gz")),
            "log of 127.9.0.2"
        );
    }
}

#[tokio::test]
async fn a_cluster_is_deleted_when_another_is_refused_or_it_is_late_or_the_task_is_cancelled() {
    let refused = Task::new(
        &service_account(),
        &format!("[{OLD_FORM}, {}]", OLD_FORM.replace("M30", "X1")),
    )
    .await;
    let error = refused.all().await.error.unwrap();
    assert!(
        error.blame() == Blame::Input && error.to_string().contains("INVALID_ATTRIBUTE"),
        "{error}"
    );

    let late = Task::new(&service_account(), &format!("[{OLD_FORM}]")).await;
    late.atlas.lock().unwrap().polls_to_idle = u32::MAX;
    fs::write(
        late.dir.path().join("overrides.yml"),
        "mongodb_setup: {timeouts: {atlas_ms: 50}}",
    )
    .unwrap();
    let error = late.all().await.error.unwrap();
    assert!(
        error.blame() == Blame::Infrastructure && error.to_string().contains("not ready after"),
        "{error}"
    );

    let cancelled = Task::new(&service_account(), &format!("[{OLD_FORM}]")).await;
    cancelled.atlas.lock().unwrap().polls_to_idle = u32::MAX;
    let (outcome, ()) = tokio::join!(cancelled.all(), async {
        while cancelled.live() == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        cancelled.context.cancel.cancel();
    });
    assert_eq!(outcome.error.unwrap().blame(), Blame::Cancelled);

    for task in [refused, late, cancelled] {
        assert_eq!(
            (task.live(), task.atlas.lock().unwrap().created.len()),
            (0, 1)
        );
    }
}

#[tokio::test]
async fn by_hand_a_cluster_lives_until_a_teardown_that_atlas_accepts() {
    let task = Task::new(&service_account(), &format!("[{OLD_FORM}]")).await;
    assert!(
        task.stage(Stage::InfrastructureProvisioning)
            .await
            .is_none()
    );
    assert!(task.stage(Stage::MongodbSetup).await.is_none());
    assert!(
        task.stage(Stage::MongodbSetup)
            .await
            .unwrap()
            .to_string()
            .contains("exist already")
    );

    task.atlas.lock().unwrap().refuses_deletion = true;
    let error = task.stage(Stage::InfrastructureTeardown).await.unwrap();
    assert!(
        error.to_string().contains("may still be running"),
        "{error}"
    );

    task.atlas.lock().unwrap().refuses_deletion = false;
    assert_eq!(task.live(), 1);
    assert!(task.stage(Stage::InfrastructureTeardown).await.is_none());
    assert_eq!(task.live(), 0);
}

#[tokio::test]
async fn a_missing_or_wrong_login_is_bad_input() {
    for (secrets, message) in [
        ("{}", "Atlas needs the secrets"),
        (
            "{atlas_client_id: someone, atlas_client_secret: mistaken}",
            "INVALID_CLIENT",
        ),
        (
            "{atlas_api_public_key: someone, atlas_api_private_key: mistaken}",
            "401",
        ),
    ] {
        let task = Task::new(secrets, &format!("[{OLD_FORM}]")).await;
        let error = task.all().await.error.unwrap();
        assert!(
            error.blame() == Blame::Input && error.to_string().contains(message),
            "{error}"
        );
    }
}
