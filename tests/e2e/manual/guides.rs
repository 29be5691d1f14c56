//! The steps of each guide, as far as they need only one machine.

use super::page;
use super::terminal::Terminal;
use crate::support::{assert_has, installed};

fn follow(guide: &str, until: &str) -> Terminal {
    let text = page::read(&format!("docs/guides/{guide}.md"));
    Terminal::follow(&page::blocks(text.split_once(until).unwrap().0))
}

#[test]
fn the_gate_passes_the_base_and_fails_the_slower_change() {
    if installed("git").is_none() {
        return;
    }
    let terminal = follow("gate-pull-requests", "## 5.");

    assert_has(terminal.output_of("--binary base.tar"), "the gate passed");
    assert_has(
        terminal.output_of("--binary patch.tar"),
        "the gate failed: 1 slower\n",
    );
    assert_has(terminal.output_of("--binary patch.tar"), "exit status 1");
    assert_has(&terminal.run("cat gate.md"), "1 slower");
}

#[test]
fn the_added_server_is_benchmarked_and_leaves_its_log() {
    if installed("python3").and(installed("curl")).is_none() {
        return;
    }
    let terminal = follow("add-a-server", "## Going on");

    assert_has(terminal.output_of("perflane check"), "1 passed");
    assert_has(terminal.output_of("perflane fetch"), "HTTP/1.1\" 200");
}

#[test]
fn the_shared_pool_routes_and_counts_each_user() {
    let terminal = follow("share-a-pool", "## 6.");

    let usage = terminal.output_of("perflane usage");
    let words = usage.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, "mainline ci 4 ");
    assert_has(&words, "personal dev 4 ");
}
