//! The output of tests.

use serde_json::{Value, json};

use super::MARKUP;
use super::browser::{Browser, ENTER};
use super::usable::{assert_text_stayed_text, assert_usable};
use crate::rig::{GATED, Process, Rig};
use crate::skip::skip_even_in_ci;
use crate::support::assert_has;
use crate::trends::LANES;

const HOME: &str = "\u{e011}";
const SEARCH: &str = "//input[@aria-label='Search the text']";

/// A browser, and a dispatcher on real servers.
pub(super) struct Site {
    pub(super) browser: Browser,
    pub(super) dispatcher: Process,
    pub(super) rig: Rig,
}

impl Site {
    pub(super) fn start() -> Option<Self> {
        let (rig, browser) = super::on_servers()?;
        Some(Self {
            browser,
            dispatcher: rig.dispatcher(LANES, &[]),
            rig,
        })
    }

    /// Submits the task `t`. Its commands can wait for a gate with `gate NAME` after `. $RIG/gate`.
    pub(super) fn submit(&self, mut task: Value) -> String {
        let gate = r#"gate() { until [ -e "$RIG/open-$1" ]; do sleep 0.02; done; }"#;
        self.rig.write("gate", gate);
        task["name"] = "t".into();
        let build = json!({"project": "p", "tasks": [task]});
        self.rig.write("b.yml", build.to_string());
        self.rig.submit(&["b.yml"])
    }

    /// Opens the log of a test of the task `t`.
    fn open_log(&self, id: &str, test: &str) {
        let url = self.dispatcher.url();
        self.browser
            .open(&format!("{url}/builds/{id}?task=t&test={test}"));
    }

    /// Waits until the line with this number is in view, and has `text`.
    pub(super) fn await_line(&self, number: u32, text: &str) {
        self.browser.await_true(&format!(
            "((box, row) => row.textContent === {text} && row.getBoundingClientRect().top >= box.top - 1
                && row.getBoundingClientRect().top < box.bottom)(
                document.querySelector('.log-window').getBoundingClientRect(),
                document.querySelector('[data-line=\"{number}\"]'))",
            text = json!(text)
        ));
    }

    /// What the button that saves a log without an artifact would save.
    fn saved(&self) -> Value {
        self.browser.evaluate(
            "(URL.createObjectURL = (blob) => (window.blob = blob, '#'),
            HTMLAnchorElement.prototype.click = () => {})",
        );
        self.browser.click("//button[starts-with(., 'Download')]");
        self.browser.evaluate("blob.text()")
    }

    fn pick_run(&self, label: &str) {
        self.browser
            .click(&format!("//option[contains(., '{label}')]"));
    }

    #[track_caller]
    pub(super) fn assert_sound(&self) {
        assert_usable(&self.browser);
        assert_text_stayed_text(&self.browser);
        assert_eq!(self.browser.errors(), json!([]));
    }
}

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn the_fleet_leads_to_the_log_of_a_failing_test_whose_name_stays_text() {
    let rig = Rig::new();
    let Some(browser) = Browser::start(&rig) else {
        return;
    };
    let dispatcher = rig.dispatcher(LANES, &["--workers=2"]);
    let tasks = format!(
        "- {{name: slow, tests: [gated], cmd: {GATED}}}\n\
         - {{name: bad, tests: ['{MARKUP}'], cmd: 'echo \"broke: $PERFLANE_TEST\"; false'}}"
    );
    rig.write("b.yml", format!("project: <b>p</b>\ntasks:\n{tasks}"));

    browser.open(&dispatcher.url());
    browser.await_text("No builds yet");
    let id = rig.submit(&["b.yml"]);
    browser.await_text("<b>p</b>");
    assert_usable(&browser);
    browser.press(&format!("//a[text()='{id}']"), ENTER);
    browser.await_text("gated");
    rig.open("gated");
    browser.await_text("1 passed");
    browser.press("//table//a[contains(text(), '<script>')]", ENTER);

    browser.await_text("Log of");
    let text = browser.await_text(&format!("broke: {MARKUP}"));
    assert_has(&text, &format!("Log of {MARKUP}"));
    assert_usable(&browser);
    assert_text_stayed_text(&browser);
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_running_log_is_whole_and_follows_only_a_reader_who_is_at_its_end() {
    let Some(site) = Site::start() else { return };
    let (browser, rig, _worker) = (&site.browser, &site.rig, site.rig.worker(&[]));
    let cmd =
        ". $RIG/gate; seq 3; gate 1; seq 4 5000; gate 2; seq 5001 6000; gate 3; seq 6001 7000";
    site.open_log(&site.submit(json!({"tests": ["a"], "cmd": cmd})), "a");
    site.await_line(3, "3");
    rig.open("1");
    site.await_line(5000, "5000");
    browser.await_text("Following the end");

    browser.evaluate("document.querySelector('[data-line=\"4920\"]').scrollIntoView()");
    browser.await_text("Press End to follow");
    browser.evaluate("getSelection().selectAllChildren(document.querySelector('[data-line=\"4921\"] .log-text'))");
    rig.open("2");
    browser.await_text("of 6,000");
    site.await_line(4921, "4921");
    rig.open("3");
    browser.await_text("of 7,000");
    browser.await_text("passed");
    site.await_line(4921, "4921");
    assert_eq!(browser.evaluate("String(getSelection())"), "4921");

    let download = "fetch(document.querySelector('a[download]').href).then((file) => file.text())";
    assert_eq!(browser.evaluate(download), numbers(7000));
    browser.press("//div[@class='log-window']", HOME);
    site.await_line(1, "1");
    site.assert_sound();
}

#[test]
fn a_link_to_a_line_of_a_running_log_opens_afresh_and_stays_as_the_log_grows() {
    let Some(site) = Site::start() else { return };
    let (browser, _worker) = (&site.browser, site.rig.worker(&[]));
    let cmd = ". $RIG/gate; seq 3000; gate 1; seq 3001 4000";
    site.open_log(&site.submit(json!({"tests": ["a"], "cmd": cmd})), "a");
    browser.click("//a[@aria-label='Line 2999']");
    let link = browser.evaluate("location.href");
    assert_eq!(site.saved(), numbers(3000));

    browser.open("about:blank");
    browser.open(link.as_str().unwrap());
    site.await_line(2999, "2999");
    site.rig.open("1");
    browser.await_text("of 4,000");
    site.await_line(2999, "2999");
    let chosen = "document.querySelector('.log-line.chosen').textContent";
    assert_eq!(browser.evaluate(chosen), "2999");

    browser.press("//input[@aria-label='Go to line']", &format!("4001{ENTER}"));
    browser.await_text("There is no line 4,001");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_million_lines_and_an_enormous_one_are_searched_without_being_drawn() {
    let Some(site) = Site::start() else { return };
    let (browser, _worker) = (&site.browser, site.rig.worker(&[]));
    let cmd = "seq 1000000; head -c 3000000 /dev/zero | tr '\\0' x; echo 77777.";
    site.open_log(&site.submit(json!({"tests": ["a"], "cmd": cmd})), "a");
    browser.await_text("of 1,000,001");
    let is_small = "document.body.textContent.length < 100_000 && document.querySelectorAll('*').length < 5000";
    assert_eq!(browser.evaluate(is_small), true);

    let found = numbers(1_000_000).matches("77777").count() + 1;
    browser.press(SEARCH, "77777");
    browser.await_text(&format!("1 of {found}\n"));
    site.await_line(77_777, "77777");
    browser.press(SEARCH, ENTER);
    site.await_line(177_777, "177777");
    browser.open(browser.evaluate("location.href").as_str().unwrap());
    browser.await_text(&format!("2 of {found}\n"));
    site.await_line(177_777, "177777");
    for width in [200, 1200] {
        browser.set_width(width);
        browser.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
    }
    site.await_line(177_777, "177777");
    browser.click("//button[.='Previous']");
    browser.click("//button[.='Previous']");
    browser.await_text(&format!("{found} of {found}"));
    browser.await_text("xxx77777.");
    assert_eq!(browser.evaluate(is_small), true);
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn colours_are_kept_and_readable_and_all_else_that_a_terminal_obeys_is_dropped() {
    let Some(site) = Site::start() else { return };
    let (browser, _worker) = (&site.browser, site.rig.worker(&[]));
    let colours: String = (0..256)
        .step_by(5)
        .map(|n| format!("\x1b[38;5;{n}mab\x1b[48;5;{n}mcd\x1b[0m"))
        .collect();
    let text = format!(
        "\x1b[1;31mred\x1b[0m \x1b[38;2;0;0;200mblue\nstill blue\x1b[m\n\
         \x1b]0;title\x07\x1b]8;;javascript:alert(1)\x1b\\link\x1b]8;;\x1b\\\x1b[2K\x1b(B\n\
         1%\r50%\r100%\r\n{MARKUP}\n{colours}\n"
    );
    site.rig
        .write("out", [text.as_bytes(), b"a\xffb\n"].concat());
    site.open_log(
        &site.submit(json!({"tests": ["a"], "cmd": "cat $RIG/out"})),
        "a",
    );

    for (number, text) in [(3, "link"), (4, "100%"), (5, MARKUP), (7, "a\u{fffd}b")] {
        site.await_line(number, text);
    }
    let style = |line: u32, name: &str| {
        let span = format!("document.querySelector('[data-line=\"{line}\"] .log-text span')");
        browser.evaluate(&format!("getComputedStyle({span}).{name}"))
    };
    assert_eq!(style(1, "fontWeight"), "700");
    assert_eq!(style(2, "color"), "rgb(0, 0, 200)");
    assert_eq!(
        browser.evaluate("document.querySelector('.log-text a')"),
        json!(null)
    );
    site.assert_sound();

    // However the bytes arrive and wherever a block ends, the text and the matches are the same.
    let read = r"import('/assets/log-text.js').then(({LogText, Search}) => [1, 7, 1e6].map((size) => {
        const line = 'é\x1b[32m😀\x1b]0;t\x1b\\z'.repeat(900);
        const bytes = new TextEncoder().encode(`${'1%\r'.repeat(3000)}done\n${line}\n`);
        const text = new LogText();
        for (let at = 0; at < bytes.length; at += size) text.append(bytes.subarray(at, at + size));
        const search = new Search(text, 'É😀z');
        while (!search.advance());
        const plain = text.blocks.map((_, place) => text.plain(place)).join('');
        return [plain === `done\n${'é😀z'.repeat(900)}\n`, text.lines, search.total];
    }))";
    assert_eq!(browser.evaluate(read), json!(vec![(true, 2, 900); 3]));
}

#[test]
fn each_test_of_a_staged_task_has_its_whole_log_while_the_task_runs() {
    let Some(site) = Site::start() else { return };
    let (browser, _worker) = (&site.browser, site.rig.worker(&[]));
    let gate = site.rig.path("open-1");
    let wait = format!("until [ -e {} ]; do sleep 0.02; done", gate.display());
    let test =
        |id, cmd| json!({"id": id, "type": "shell", "cmd": format!("echo '>>> ops : 1 1'; {cmd}")});
    let id = site.submit(json!({
        "infrastructure_provisioning": "local", "mongodb_setup": null,
        "test_control": {"run": [
            test("a", "seq -f a%g 2000".to_owned()),
            test("b", format!("seq -f b%g 2000; {wait}")),
        ]},
    }));
    for name in ["b", "a"] {
        site.open_log(&id, name);
        site.await_line(2001, &format!("{name}2000"));
        browser.click("//button[.='Start']");
        site.await_line(2, &format!("{name}1"));
    }
    browser.await_text("the rest of its task is running");
    site.rig.open("1");
    browser.await_text("passed");
    site.await_line(2, "a1");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_retried_test_and_a_retried_batch_keep_the_whole_log_of_each_run() {
    let Some(site) = Site::start() else { return };
    let (browser, _worker) = (&site.browser, site.rig.worker(&[]));
    let cmd = r#"if mkdir $RIG/ran 2>&-; then run=first fault='<failure/>'; else run=second; fi
        seq -f $run%g 2000
        echo "<testsuite><testcase name='a'>$fault</testcase></testsuite>" > r.xml"#;
    let plain = json!({"tests": ["a"], "cmd": cmd, "junit": "r.xml", "retries": 1});
    let mut batch = plain.clone();
    batch["batch"] = "60s".into();
    for task in [plain, batch] {
        let id = site.submit(task);
        site.rig.outcome(0, &id);
        std::fs::remove_dir(site.rig.path("ran")).unwrap();
        site.open_log(&id, "a");
        site.await_line(2000, "second2000");
        site.pick_run("first run");
        site.await_line(2000, "first2000");
        browser.click("//button[.='Start']");
        site.await_line(1, "first1");
    }
    site.assert_sound();
}

#[test]
fn a_spoiled_attempt_keeps_its_whole_log() {
    let Some(site) = Site::start() else { return };
    let _worker = site.rig.worker(&[]);
    let setup = "if mkdir $RIG/ran; then seq 2000; false; fi";
    let id = site.submit(json!({"tests": ["a"], "setup": setup, "cmd": "echo fine"}));
    site.rig.outcome(0, &id);
    site.open_log(&id, "a");
    site.await_line(1, "fine");
    site.pick_run("attempt 1");
    site.await_line(2000, "2000");
    site.browser.await_text("`setup` exited");
}

#[test]
fn a_worker_of_an_earlier_release_gives_the_end_and_the_page_says_so() {
    let Ok(released) = std::env::var("PERFLANE_TEST_RELEASED_BINARY") else {
        return skip_even_in_ci("no released binary");
    };
    let Some(site) = Site::start() else { return };
    let (browser, rig) = (&site.browser, &site.rig);
    let instead = ["sh", "-c", r#"shift; exec "$0" "$@""#, &released];
    let _worker = rig.spawn_command(&mut rig.command_under(&instead, &["worker"]));
    let cmd = ". $RIG/gate; seq 5000; gate 1";
    site.open_log(&site.submit(json!({"tests": ["a"], "cmd": cmd})), "a");
    browser.await_text("\n5000\n");
    browser.await_text("only the end of the output: its worker runs an earlier release");
    site.assert_sound();

    rig.open("1");
    site.await_line(5000, "5000");
    let retention = format!("{LANES}\nretention: {{artifacts: 1s}}");
    rig.write("new.yml", retention);
    rig.expect(0, &["lanes", "apply", "new.yml"]);
    let id = browser.evaluate("location.pathname.split('/').pop()");
    rig.await_build(id.as_str().unwrap(), |b| b["artifacts_expired"] == true);
    site.open_log(id.as_str().unwrap(), "a");
    browser.await_text("retention has removed the rest");
}

#[test]
fn a_chosen_line_stays_on_show_while_its_test_is_retried() {
    let Some(site) = Site::start() else { return };
    let (browser, _worker) = (&site.browser, site.rig.worker(&[]));
    let cmd = ". $RIG/gate; if mkdir $RIG/ran; then seq 2000; gate 1; false; else gate 2; fi";
    site.open_log(
        &site.submit(json!({"tests": ["a"], "cmd": cmd, "retries": 1})),
        "a",
    );
    browser.click("//a[@aria-label='Line 1999']");
    site.rig.open("1");
    browser.await_text("retry 1 · running");
    site.await_line(1999, "1999");
    site.rig.open("2");
    browser.await_text("exited with status 1");
    site.await_line(1999, "1999");
    assert_eq!(browser.errors(), json!([]));
}
