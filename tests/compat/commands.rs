//! Commands, flags and arguments, as `--help` describes them.

use std::sync::LazyLock;

use regex::Regex;

use crate::release::Release;
use crate::rig::Rig;
use crate::surface::{Place, Surface};

/// A note such as `[default: 24h]`.
static NOTE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[([a-z ]+): ([^\]]*)\]").unwrap());
/// An item of the list that long help gives for values with descriptions.
static LISTED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^- ([\w.-]+)(:|$)").unwrap());

/// One command, argument or flag of a help text.
struct Entry<'a> {
    section: &'a str,
    /// Such as `-D, --directory <DIR>`.
    head: &'a str,
    description: String,
}

fn entries(help: &str) -> Vec<Entry<'_>> {
    let (mut section, mut entries) = ("", Vec::<Entry<'_>>::new());
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let text = line.trim();
        match line.len() - line.trim_start().len() {
            0 => section = text,
            2 | 6 if section == "Commands:" || text.starts_with(['-', '<', '[']) => {
                let (head, description) = text.split_once("  ").unwrap_or((text, ""));
                entries.push(Entry {
                    section,
                    head,
                    description: description.to_owned(),
                });
            }
            10.. => entries.last_mut().unwrap().description += &format!("\n{text}"),
            _ => {}
        }
    }
    entries
}

impl Entry<'_> {
    fn notes(&self, label: &str) -> Vec<&str> {
        let notes = NOTE.captures_iter(&self.description);
        let notes = notes.map(|note| note.extract::<2>().1);
        let wanted = notes.filter(|[found, _]| found.contains(label));
        wanted.map(|[_, text]| text).collect()
    }

    fn list(&self, label: &str) -> impl Iterator<Item = &str> {
        let notes = self.notes(label).into_iter();
        notes.flat_map(|note| note.split(", "))
    }

    /// Every spelling of a command or a flag.
    fn names(&self) -> impl Iterator<Item = &str> {
        let words = self.head.split([' ', ',', '[', '=']);
        let names = words.filter(|word| !word.is_empty());
        let names = names.take_while(|word| !word.starts_with('<'));
        names.chain(self.list("alias"))
    }

    fn describe_value(&self, place: &mut Place) {
        let listed = LISTED.captures_iter(&self.description);
        let listed = listed.map(|item| item.get(1).unwrap().as_str());
        let spelled = self.head.split(['<', '>']).filter(|s| s.contains('|'));
        let spelled = spelled.flat_map(|name| name.split('|'));
        for value in self.list("possible values").chain(listed).chain(spelled) {
            place.offer(format!("value {value}"));
        }
        // A default of several words is prose, which may be reworded.
        for default in self.list("default").filter(|text| !text.contains(' ')) {
            place.offer(format!("default {default}"));
        }
        for variable in self.list("env") {
            place.offer(format!("env {}", variable.split('=').next().unwrap()));
        }
        if self.head.ends_with("...") {
            place.offer("repeats");
        }
    }
}

/// Adds the help of one command, and returns its subcommands.
fn describe(command: &str, help: &str, surface: &mut Surface) -> Vec<String> {
    let usage = help.lines().find(|line| line.starts_with("Usage:"));
    let place = surface.at(command);
    for word in usage.unwrap().split(' ') {
        if word.starts_with('-') || word == "<COMMAND>" || word.starts_with("<-") {
            place.demand(format!("requires {word}"));
        }
    }
    let (mut subcommands, mut position) = (Vec::new(), 0);
    for entry in entries(help) {
        if entry.section == "Commands:" {
            let names = entry.names().filter(|name| *name != "help");
            subcommands.extend(names.map(|name| format!("{command} {name}")));
        } else if entry.head.starts_with('-') {
            for name in entry.names() {
                let place = surface.at(&format!("{command} {name}"));
                match entry.head.find('<') {
                    None => place.offer("no value"),
                    Some(_) => place.offer("takes a value"),
                }
                entry.describe_value(place);
            }
        } else {
            position += 1;
            entry.describe_value(surface.at(&format!("{command} argument {position}")));
            if entry.head.starts_with('<') {
                let place = surface.at(command);
                place.demand(format!("requires argument {position}"));
            }
        }
    }
    subcommands
}

#[test]
fn released_commands_and_flags_remain() {
    // Wide enough that no line of help is wrapped.
    let rig = Rig::new().with("COLUMNS", "10000");
    let (mut today, mut commands) = (Surface::default(), vec!["perflane".to_owned()]);
    while let Some(command) = commands.pop() {
        let arguments: Vec<_> = command.split(' ').skip(1).chain(["--help"]).collect();
        commands.extend(describe(&command, &rig.expect(0, &arguments), &mut today));
    }
    for release in Release::all() {
        release.assert_kept("commands.txt", &today);
    }
}

const HELP: &str = "\
Usage: tool [OPTIONS] <FILE> [MORE]... [COMMAND]

Commands:
  show  Show it [aliases: view]

Arguments:
  <FILE>
  [MORE]...  Others

Options:
  -D, --directory <DIR>  Where [env: TOOL_DIR=] [default: .]
      --json             As JSON
      --shell <SHELL>    Which [possible values: bash, zsh]
      --phase <PHASE>
          Possible values:
          - load: Insert
          - run:  Measure
";

fn breaks_after(from: &str, to: &str) -> Vec<String> {
    assert!(HELP.contains(from));
    let [released, today] = [HELP, &HELP.replace(from, to)].map(|help| {
        let mut surface = Surface::default();
        for subcommand in describe("tool", help, &mut surface) {
            surface.at(&subcommand);
        }
        surface
    });
    released.breaks(&today)
}

#[test]
fn planted_breaks_of_a_command_are_found() {
    for (from, to, found) in [
        ("      --json             As JSON\n", "", "--json: is gone"),
        ("  show ", "  list ", "show: is gone"),
        (" [aliases: view]", "", "view: is gone"),
        ("-D, ", "    ", "-D: is gone"),
        ("--json ", "--json <HOW> ", "--json: lost `no value`"),
        ("--shell <SHELL>", "--shell", "lost `takes a value`"),
        ("bash, zsh", "bash", "--shell: lost `value zsh`"),
        ("- run:", "- go:", "--phase: lost `value run`"),
        ("default: .", "default: out", "lost `default .`"),
        ("TOOL_DIR", "TOOL_HOME", "lost `env TOOL_DIR`"),
        ("[MORE]...", "[MORE]", "argument 2: lost `repeats`"),
        ("[MORE]", "<MORE>", "gained `requires argument 2`"),
        ("[COMMAND]", "<COMMAND>", "gained `requires <COMMAND>`"),
        ("[OPTIONS]", "--shell <SHELL>", "gained `requires --shell`"),
    ] {
        let breaks = breaks_after(from, to);
        let expected = !breaks.is_empty() && breaks.iter().all(|text| text.ends_with(found));
        assert!(expected, "`{from}` to `{to}` gave {breaks:?}");
    }
}

#[test]
fn additions_to_a_command_pass() {
    for (from, to) in [
        ("Options:\n", "Options:\n      --quiet  Say less\n"),
        ("Commands:\n", "Commands:\n  hide  Hide it\n"),
        ("bash, zsh", "bash, fish, zsh"),
        ("<FILE>", "[PATH]"),
        ("--json             As JSON", "--raw  Raw [aliases: --json]"),
    ] {
        assert_eq!(breaks_after(from, to), [""; 0], "`{from}` to `{to}`");
    }
}
