//! The settings that differ, as people wrote them. References stay unresolved, so that one change
//! shows once, at its source.

use std::collections::{BTreeMap, BTreeSet};

use perflane_dsi::bootstrap::PinnedTask;
use perflane_dsi::config::Config;
use perflane_dsi::library::Library;
use perflane_dsi::redact::{MASK, Redactor};
use perflane_fleet::records::Task;
use perflane_formats::yaml::{self, Node, RepeatedKeys};
use perflane_formats::{Error as FileError, duration};
use serde::Deserialize;

use super::sides::{Side, Sides, label};
use super::view::{DifferenceKind, ExplainQuery, Ranked};
use crate::error::Error;
use crate::intake::BINARY_KEY;
use crate::views::short_revision;

/// Keys of `runtime` that name a build, or the job that started it, and so differ every time.
const NAMES_OF_BUILD: [&str; 21] = [
    "project",
    "revision",
    "branch",
    "order",
    "author",
    "kind",
    "tag",
    "job",
    "build_number",
    "build_url",
    "artifacts",
    "artifact_url",
    "version_id",
    "build_id",
    "build_variant",
    "task_id",
    "task_name",
    "execution",
    "patch_id",
    "patch_number",
    "project_id",
];
const SECRET_WORDS: [&str; 7] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "_key",
];
/// A longer value is cut down to the part that differs.
const SHOWN_WHOLE: usize = 60;
const LONGEST_SHOWN: usize = 300;
const WORDS_OF_CONTEXT: usize = 2;

/// Values by their dotted path, with what masks the secrets among them.
#[derive(Default)]
struct Settings {
    values: BTreeMap<String, String>,
    redactor: Redactor,
}

impl Settings {
    fn add(&mut self, path: &str, node: &Node) {
        for (key, value) in node.entries() {
            self.add(&format!("{path}.{key}"), value);
        }
        for (index, item) in node.items().iter().enumerate() {
            self.add(&format!("{path}.{index}"), item);
        }
        if let Some(text) = node.text().filter(|_| !node.is_null()) {
            self.values.insert(path.to_owned(), text);
        }
    }

    fn of_build(side: &Side, runtime: &Node) -> Self {
        let mut settings = Self::default();
        for (key, value) in runtime.entries() {
            if !NAMES_OF_BUILD.contains(&key) && key != BINARY_KEY {
                settings.add(&format!("runtime.{key}"), value);
            }
        }
        settings.values.extend(
            side.build_script
                .clone()
                .map(|script| ("build".into(), script)),
        );
        settings
    }

    fn of_task(
        side: &Side,
        place: usize,
        runtime: &Node,
        library: &Library,
    ) -> Result<Self, Error> {
        let mut settings = Self::default();
        settings.values.extend(keys_of(&side.inputs.tasks[place]));
        let pinned = side.pinned[place].as_ref();
        if let Some(Ok(pinned)) = pinned.map(PinnedTask::deserialize) {
            let no_room = |cause| FileError::new(std::env::temp_dir().display(), cause);
            let directory = tempfile::tempdir().map_err(no_room)?;
            pinned.write(directory.path(), runtime, None)?;
            let config = Config::load(directory.path(), library, None)?;
            settings.redactor = Redactor::for_config(&config);
            for (module, tree) in config
                .as_written()
                .entries()
                .filter(|(m, _)| *m != "runtime")
            {
                settings.add(module, tree);
            }
        }
        Ok(settings)
    }

    fn differences(theirs: &Self, ours: &Self) -> Vec<Ranked> {
        let paths = BTreeSet::from_iter(theirs.values.keys().chain(ours.values.keys()));
        let changed = paths
            .into_iter()
            .filter(|path| theirs.values.get(*path) != ours.values.get(*path));
        let difference = |path: &String| {
            let texts = [theirs, ours].map(|side| Some(side.redactor.text(side.values.get(path)?)));
            changed_text(path, texts)
        };
        changed.map(difference).collect()
    }
}

fn keys_of(task: &Task) -> impl Iterator<Item = (String, String)> {
    let script = task.script.as_ref();
    let keys = [
        ("setup", script.and_then(|script| script.setup.clone())),
        ("cmd", script.map(|script| script.cmd.clone())),
        ("timeout", task.timeout.map(duration::format)),
        (
            "skip",
            (!task.skip.is_empty()).then(|| task.skip.join(", ")),
        ),
    ];
    let keys = keys
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?)));
    // perflane's own variables repeat `runtime`, or name the side of a pair.
    let env = task
        .env
        .iter()
        .filter(|(name, _)| !name.starts_with("PERFLANE_"));
    keys.chain(env.map(|(name, value)| (format!("env.{name}"), value.clone())))
}

fn may_be_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// A setting whose text differs, with only as much of it as shows how.
pub(super) fn changed_text(name: &str, texts: [Option<String>; 2]) -> Ranked {
    let shown = match &texts {
        _ if may_be_secret(name.rsplit('.').next().unwrap_or(name)) => texts
            .each_ref()
            .map(|text| text.as_ref().map(|_| MASK.to_owned())),
        [Some(theirs), Some(ours)] => differing_parts(theirs, ours).map(Some),
        _ => texts.clone(),
    };
    let cut = |text: String| match text.floor_char_boundary(LONGEST_SHOWN) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text,
    };
    Ranked::new(
        DifferenceKind::Setting,
        name,
        shown.map(|text| text.map(cut)),
    )
}

fn differing_parts(theirs: &str, ours: &str) -> [String; 2] {
    if [theirs, ours]
        .iter()
        .all(|text| text.len() <= SHOWN_WHOLE && !text.contains('\n'))
    {
        return [theirs, ours].map(str::to_owned);
    }
    let own_words = |text: &str, other: &str| {
        let shared = BTreeSet::from_iter(other.lines());
        let own = text.lines().filter(|line| !shared.contains(line));
        let masked = own.map(|line| if may_be_secret(line) { MASK } else { line });
        Vec::from_iter(masked.flat_map(str::split_whitespace).map(str::to_owned))
    };
    let (a, b) = (own_words(theirs, ours), own_words(ours, theirs));
    let same_start = a.iter().zip(&b).take_while(|(a, b)| a == b).count();
    let rest = a[same_start..]
        .iter()
        .rev()
        .zip(b[same_start..].iter().rev());
    let same_end = rest.take_while(|(a, b)| a == b).count();
    let [start, end] = [same_start, same_end].map(|same| same.saturating_sub(WORDS_OF_CONTEXT));
    let dots = |left_out: usize| if left_out > 0 { "…" } else { "" };
    [a, b].map(|words| {
        format!(
            "{}{}{}",
            dots(start),
            words[start..words.len() - end].join(" "),
            dots(end)
        )
    })
}

/// It blocks.
pub(super) fn differences(
    sides: &Sides,
    query: &ExplainQuery,
    library: &Library,
) -> Result<Vec<Ranked>, Error> {
    let (theirs, ours) = (&sides.theirs, &sides.ours);
    let runtime =
        |side: &Side| yaml::parse(&side.inputs.runtime, "runtime.yml", RepeatedKeys::Refuse);
    let runtimes = [runtime(theirs)?, runtime(ours)?];
    let of_build = [
        Settings::of_build(theirs, &runtimes[0]),
        Settings::of_build(ours, &runtimes[1]),
    ];
    let mut found = Settings::differences(&of_build[0], &of_build[1]);
    for (their_task, our_task) in sides.tasks(query) {
        let before = Settings::of_task(theirs, their_task, &runtimes[0], library)?;
        let after = Settings::of_task(ours, our_task, &runtimes[1], library)?;
        for mut one in Settings::differences(&before, &after) {
            one.difference.task = Some(label(&ours.inputs.tasks[our_task]));
            found.push(one);
        }
    }
    let revisions = [theirs, ours].map(|side| {
        side.revision
            .as_deref()
            .map(short_revision)
            .map(str::to_owned)
    });
    let binary = |runtime: &Node| Some(Redactor::default().text(&runtime.get(BINARY_KEY)?.text()?));
    for (name, both) in [
        ("revision", revisions),
        ("binary", runtimes.each_ref().map(binary)),
    ] {
        if both[0] != both[1] {
            found.push(Ranked::new(DifferenceKind::Source, name, both));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::changed_text;

    fn shown(name: &str, theirs: &str, ours: &str) -> [String; 2] {
        let changed =
            changed_text(name, [theirs, ours].map(|text| Some(text.to_owned()))).difference;
        [changed.baseline.unwrap(), changed.value.unwrap()]
    }

    #[test]
    fn a_long_value_is_cut_down_to_what_differs_and_secrets_are_masked() {
        let start = |buffers| {
            format!("cd data\nexec postgres -D . -h any -c shared_buffers={buffers} -c a=1 -c b=2")
        };
        assert_eq!(
            shown("start", &start("1GB"), &start("1MB")),
            [
                "…any -c shared_buffers=1GB -c a=1…",
                "…any -c shared_buffers=1MB -c a=1…"
            ]
        );
        assert_eq!(shown("options", "", "-c fsync=on"), ["", "-c fsync=on"]);
        assert_eq!(shown("env.DB_PASSWORD", "one", "two"), ["REDACTED"; 2]);
        assert_eq!(
            shown("db.conf", "a = 1\npassword = one", "a = 1\npassword = two"),
            ["REDACTED"; 2]
        );
    }
}
