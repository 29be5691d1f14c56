//! The commands that pages offer work as they are pasted.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::json;

use super::browser::Browser;
use super::usable::{assert_text_stayed_text, assert_usable};
use super::{MARKUP, TOKEN, on_servers, with_token};
use crate::rig::ONE_LANE;
use crate::support::{assert_has, eventually, expect};

/// Runs the block of commands that has `words`, in an empty directory and with no settings.
#[track_caller]
fn paste(browser: &Browser, words: &str, token: Option<&str>, status: i32) -> String {
    let blocks = "[...document.querySelectorAll('pre.commands')].map((pre) => pre.innerText)";
    let block = eventually(&format!("a command has `{words}`"), || {
        let found = browser.evaluate(&format!(
            "{blocks}.find((text) => text.includes({words:?}))"
        ));
        Some(found.as_str()?.to_owned())
    });
    let home = tempfile::tempdir().unwrap();
    let programs = Path::new(env!("CARGO_BIN_EXE_perflane")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", &block]).current_dir(&home).env_clear();
    shell.env("PATH", path).env("HOME", home.path());
    shell.envs(token.map(|token| ("PERFLANE_TOKEN", token)));
    expect(status, &shell.output().unwrap())
}

#[test]
fn an_empty_dispatcher_gives_the_commands_for_a_first_build() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let dispatcher = rig.dispatcher(ONE_LANE, &[]);
    for (page, words) in [
        ("flaky", "No test was flaky"),
        ("usage", "No build has"),
        ("", "No workers"),
    ] {
        browser.open(&format!("{}/{page}", dispatcher.url()));
        browser.await_text(words);
        assert_usable(&browser);
    }
    browser.open(&format!("{}/builds", dispatcher.url()));
    let text = browser.await_text("It will wait for a worker");
    assert!(!text.contains("PERFLANE_TOKEN"), "{text}");
    let _worker = rig.worker(&["--permanent"]);

    assert_has(&paste(&browser, "submit", None, 0), "sha256_mib_per_s");

    browser.click("//td/a");
    browser.click("//select[@aria-label='Task to run']/option[@value='machine']");
    assert_has(&paste(&browser, "dsi all", None, 0), "hash");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_plain_task_runs_again_on_the_fleet_once_it_has_ended_and_on_ones_own_machine() {
    let Some((rig, browser)) = with_token() else {
        return;
    };
    let dispatcher = rig.dispatcher(ONE_LANE, &["--tokens=tokens.yml", "--workers=1"]);
    let cmd = r#"while [ -e "$RIG/hold" ]; do sleep 0.02; done
        echo "saw $(cat ready '!odd' "$PERFLANE_BINARY") $WORD $PERFLANE_VARIANT $PERFLANE_REVISION $(grep size runtime.yml)"
        echo "$PERFLANE_TEST"; echo ">>> time : 5"; test "$PERFLANE_TEST" = good"#;
    let build = json!({
        "project": MARKUP, "revision": "0123", "files": ["data", "./!odd"],
        "metrics": {"*": {"better": "lower"}},
        "tasks": [{
            "name": "it's *", "setup": "cp data/input ready", "cmd": cmd, "env": {"WORD": "007"},
            "tests": ["good", MARKUP], "timeout": "10m", "results": {"format": "shell"},
        }, {"name": "it's another", "cmd": "true"}],
        "variants": [{"name": "big", "requires": {}}],
    });
    rig.write("b.yml", build.to_string());
    for (file, text) in [
        ("data/input", "input,"),
        ("!odd", "odd,"),
        ("program", "binary"),
        ("hold", ""),
    ] {
        rig.write(file, text);
    }
    let id = rig.submit(&["b.yml", "--binary=program", "--set=size=8"]);
    browser.open_with_token(&format!("{}/builds/{id}", dispatcher.url()), TOKEN);

    let text = browser.await_text("once it has ended");
    assert_has(&text, "PERFLANE_TOKEN");
    assert!(!text.contains("perflane retry"), "{text}");
    fs::remove_file(rig.path("hold")).unwrap();

    assert_has(&paste(&browser, "retry", Some(TOKEN), 1), "1 failed");
    let local = paste(&browser, "--inputs", Some(TOKEN), 1);
    assert_has(&local, "saw input,odd,binary 007 big 0123 size: 8");
    assert_has(&local, "1 passed, 1 failed");
    assert_text_stayed_text(&browser);
    assert_usable(&browser);
    assert_eq!(browser.errors(), json!([]));
}
