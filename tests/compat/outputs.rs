//! Replays each release's `steps.yml` on its `inputs/`, and compares what is printed and written.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use perflane_formats::yaml::{self, RepeatedKeys};
use serde::Deserialize;
use serde_json::Value;

use crate::release::Release;
use crate::rig::{Process, Rig};
use crate::shapes::Format;
use crate::support::{eventually, expect};
use crate::surface::Surface;

/// Has one of `run`, `serve`, `get` and `read`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    /// What `outputs.txt` calls it, in place of a long command.
    name: Option<String>,
    /// Arguments of perflane, separated by spaces.
    run: Option<String>,
    /// The same for a dispatcher, which stays until the next one or the end.
    serve: Option<String>,
    /// A path to request from that dispatcher.
    get: Option<String>,
    /// A file that an earlier step wrote.
    read: Option<String>,
    #[serde(default)]
    exit: i32,
    /// `run` is repeated until these JSON pointers have values, as the leader's figures come late.
    #[serde(default)]
    until: Vec<String>,
    /// JSON unless given.
    format: Option<Format>,
    /// Names for values of the output, by JSON pointer. Later steps write them as `$NAME`.
    #[serde(default)]
    keep: BTreeMap<String, String>,
}

struct Replay {
    dispatcher: Option<Process>,
    rig: Rig,
    kept: BTreeMap<String, String>,
}

impl Replay {
    fn fill(&self, text: &str) -> String {
        let fill = |text: String, (name, value): (&String, &String)| {
            text.replace(&format!("${name}"), value)
        };
        self.kept.iter().fold(text.to_owned(), fill)
    }

    fn command(&self, arguments: &str) -> Command {
        let arguments = self.fill(arguments);
        self.rig.command(&arguments.split(' ').collect::<Vec<_>>())
    }

    /// What the command printed. None if it has to be run again.
    fn run(&self, arguments: &str, step: &Step) -> Option<String> {
        let output = self.command(arguments).output().unwrap();
        expect(step.exit, &output);
        let text = String::from_utf8(output.stdout).unwrap();
        let has = |pointer: &String| {
            let printed: Value = serde_json::from_str(&text).unwrap();
            printed.pointer(pointer).is_some_and(|v| !v.is_null())
        };
        step.until.iter().all(has).then_some(text)
    }

    /// The step's name and its output.
    async fn perform<'a>(&mut self, step: &'a Step) -> (&'a str, String) {
        match (&step.run, &step.serve, &step.get, &step.read) {
            (Some(arguments), None, None, None) => {
                println!("perflane {arguments}");
                let what = format!("`{arguments}` prints {:?}", step.until);
                (arguments, eventually(&what, || self.run(arguments, step)))
            }
            (None, Some(arguments), None, None) => {
                let dispatcher = self.rig.spawn_command(&mut self.command(arguments));
                self.dispatcher.insert(dispatcher).url();
                (arguments, String::new())
            }
            (None, None, Some(path), None) => {
                let url = self.dispatcher.as_ref().unwrap().url() + &self.fill(path);
                let response = reqwest::get(url).await.unwrap().error_for_status();
                (path, response.unwrap().text().await.unwrap())
            }
            (None, None, None, Some(file)) => {
                let text = fs::read_to_string(self.rig.path(file));
                (file, text.unwrap_or_else(|cause| panic!("{file}: {cause}")))
            }
            _ => panic!("a step needs one of `run`, `serve`, `get` and `read`"),
        }
    }

    fn keep(&mut self, step: &Step, output: &str) {
        for (name, pointer) in &step.keep {
            let output: Value = serde_json::from_str(output).unwrap();
            let value = output.pointer(pointer).and_then(Value::as_str);
            let value = value.unwrap_or_else(|| panic!("no text at {pointer} in {output}"));
            self.kept.insert(name.clone(), value.to_owned());
        }
    }
}

async fn replay(release: &Release) -> Surface {
    let steps = yaml::read(release.folder.join("steps.yml"), RepeatedKeys::Refuse).unwrap();
    let mut replay = Replay {
        dispatcher: None,
        rig: Rig::new(),
        kept: BTreeMap::new(),
    };
    let mut copy = Command::new("cp");
    copy.arg("-R").arg(release.folder.join("inputs/."));
    expect(0, &copy.arg(replay.rig.path("")).output().unwrap());
    let mut surface = Surface::default();
    for step in &steps.to::<Vec<Step>>().unwrap() {
        let (name, output) = replay.perform(step).await;
        let format = step.format.unwrap_or(Format::Json);
        let name = step.name.as_deref().unwrap_or(name);
        format.describe(name, &output, &mut surface);
        replay.keep(step, &output);
    }
    surface
}

#[tokio::test]
async fn released_inputs_are_accepted_and_outputs_keep_their_keys() {
    for release in Release::all() {
        release.assert_kept("outputs.txt", &replay(&release).await);
    }
}
