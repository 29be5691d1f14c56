//! Services that are declared in YAML.

mod bad_input;
mod faults;
mod library;
mod lifecycle;

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{installed, processes_in};

/// Prints the page at a path of the service `web`.
const GET: &str = r#"get() { exec 3<>"/dev/tcp/$PERFLANE_SERVICE_WEB_HOST/8123" && printf 'GET /%s HTTP/1.0\r\n\r\n' "$1" >&3 && sed '1,/^\r$/d' <&3; }"#;

/// A rig on the embedded state, if the web server of these tests is installed.
fn rig() -> Option<Rig> {
    installed("python3").map(|_| Rig::new())
}

/// A web server that serves its own directory, with `more` keys. It notes its id in `$RIG/pid`.
fn web(more: Value) -> Value {
    let service = json!({
        "id": "web",
        "start": r#"echo $$ > "$RIG/pid"; exec python3 -u -m http.server --bind "$PERFLANE_HOST_IP" 8123"#,
        "ready": format!("{GET}; get"),
    });
    merged(service, more)
}

fn merged(mut map: Value, more: Value) -> Value {
    let Value::Object(more) = more else {
        panic!("{more} is no map")
    };
    map.as_object_mut().unwrap().extend(more);
    map
}

/// Writes `b.yml`, whose one task has this `service_setup` and `more` keys.
fn build(rig: &Rig, service_setup: Value, more: Value) {
    let task = json!({
        "name": "t",
        "infrastructure_provisioning": "local-single",
        "service_setup": service_setup,
        "env": {"RIG": rig.path("")},
    });
    let task = merged(task, more);
    rig.write("b.yml", format!("project: p\ntasks: [{task}]"));
}

/// The keys of a plain task, and those of a DSI task, that run `script` for each of `tests`.
fn both_kinds(tests: &[&str], script: &str) -> [Value; 2] {
    let cmd = format!("{GET}; {script}");
    let entry = |id| json!({"id": id, "type": "shell", "cmd": cmd});
    let run = Vec::from_iter(tests.iter().map(entry));
    [
        json!({"cmd": cmd, "tests": tests}),
        json!({"test_control": {"run": run}}),
    ]
}

/// Runs `b.yml`, which must exit with `status` and leave no process.
#[track_caller]
fn run(rig: &Rig, status: i32, arguments: &[&str]) -> Value {
    let build = rig.json(status, &[&["run", "b.yml"], arguments].concat());
    assert_eq!(processes_in(&rig.path("")), 0);
    build
}

fn message(build: &Value, test: usize) -> &str {
    let message = build["tests"][test]["message"].as_str();
    message.unwrap_or_else(|| panic!("test {test} has no message in {build:#}"))
}

/// The path and text of every file in the build's archives.
fn archived(rig: &Rig, build: &Value) -> Vec<(String, String)> {
    let id = build["id"].as_str().unwrap();
    rig.expect(0, &["fetch", id, id]);
    let mut list = std::process::Command::new("find");
    let listed = list.args([id, "-type", "f"]).current_dir(rig.path(""));
    let listed = String::from_utf8(listed.output().unwrap().stdout).unwrap();
    let read = |path: &str| (path.to_owned(), rig.read(path));
    listed.lines().map(read).collect()
}

#[track_caller]
fn assert_archived(files: &[(String, String)], name: &str, part: &str) {
    let found = |(path, text): &(String, String)| path.ends_with(name) && text.contains(part);
    let paths = Vec::from_iter(files.iter().map(|file| &file.0));
    assert!(
        files.iter().any(found),
        "no {name} with `{part}`: {paths:#?}"
    );
}
