//! A new user's shell, into which the blocks of a page are pasted.

use std::path::Path;
use std::process::Command;

use super::page::Block;
use crate::rig::{Process, Rig};
use crate::support::expect;

/// The address in the guides, in place of which a test takes a free port.
const USUAL_ADDRESS: &str = "127.0.0.1:7340";

pub(crate) struct Terminal {
    /// It comes first, so that it ends before its directory is removed.
    pub(crate) dispatcher: Option<Process>,
    pub(crate) rig: Rig,
    /// Each block of commands that has run, and what it printed.
    printed: Vec<(String, String)>,
}

impl Terminal {
    /// Runs each `sh` block in an empty home directory, and requires every command to succeed.
    /// Saves each `yaml` block under the name in its first line.
    pub(crate) fn follow(blocks: &[Block]) -> Self {
        let mut terminal = Self {
            dispatcher: None,
            rig: Rig::new(),
            printed: Vec::new(),
        };
        terminal.rig.write("home/.session", "");
        for Block { language, text } in blocks {
            match language.as_str() {
                "sh" if text.starts_with("perflane dispatcher") => terminal.start_dispatcher(text),
                "sh" => {
                    let printed = terminal.run(text);
                    terminal.printed.push((text.clone(), printed));
                }
                "yaml" => {
                    let name = text.lines().next().unwrap().strip_prefix("# ").unwrap();
                    terminal.run(&format!("cat > {name} <<'END'\n{text}END"));
                }
                _ => {}
            }
        }
        terminal
    }

    /// What the first block that holds `words` printed.
    #[track_caller]
    pub(crate) fn output_of(&self, words: &str) -> &str {
        let block = self.printed.iter().find(|(text, _)| text.contains(words));
        &block.expect("the page has such a command").1
    }

    /// Runs commands with the directory and the exported variables that the last ones left.
    #[track_caller]
    pub(crate) fn run(&self, commands: &str) -> String {
        let commands = match &self.dispatcher {
            Some(own) => commands.replace(&format!("http://{USUAL_ADDRESS}"), &own.url()),
            None => commands.to_owned(),
        };
        let save = r#"{ export -p; echo "cd '$PWD'"; } > ~/.session"#;
        let mut shell = self.shell(&format!("{commands}\n{save}"));
        expect(0, &shell.output().unwrap())
    }

    fn start_dispatcher(&mut self, command: &str) {
        let command = command.replace(USUAL_ADDRESS, "127.0.0.1:0");
        let mut shell = self.shell(&format!("exec {command}"));
        self.dispatcher
            .insert(self.rig.spawn_command(&mut shell))
            .url();
    }

    fn shell(&self, commands: &str) -> Command {
        let installed = Path::new(env!("CARGO_BIN_EXE_perflane")).parent().unwrap();
        let path = format!("{}:{}", installed.display(), std::env::var("PATH").unwrap());
        let home = self.rig.path("home");
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!(". ~/.session\n{commands}")]);
        shell.env_clear().env("PATH", path).env("HOME", &home);
        shell.current_dir(home);
        shell
    }
}
