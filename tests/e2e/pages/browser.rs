//! Headless Chromium, driven through ChromeDriver's WebDriver protocol.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::rig::{Process, Rig};
use crate::servers::lasting_port;
use crate::support::{eventually, installed, wait_until};

/// WebDriver's codes for keys.
pub(super) const ENTER: &str = "\u{e007}";
pub(super) const TAB: &str = "\u{e004}";
pub(super) const LEFT: &str = "\u{e012}";

pub(super) struct Browser {
    driver: Process,
    session: String,
    http: reqwest::Client,
    runtime: Runtime,
}

impl Browser {
    pub(super) fn start(rig: &Rig) -> Option<Self> {
        let (chromium, driver) = (installed("chromium")?, installed("chromedriver")?);
        // With `--port=0` it takes a port that is free on IPv6, and exits if IPv4 has it in use.
        let port = lasting_port();
        let mut command = Command::new(driver);
        let driver = rig.spawn_command(command.arg(format!("--port={port}")).process_group(0));
        wait_until("ChromeDriver listens", || {
            driver.output().contains("started successfully")
        });
        let profile = format!("--user-data-dir={}", rig.path("profile").display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            &profile,
        ];
        // Chromium refuses to start as root with its sandbox.
        flags.extend(geteuid().is_root().then_some("--no-sandbox"));
        let mut browser = Self {
            driver,
            session: format!("http://127.0.0.1:{port}/session"),
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            runtime: Runtime::new().unwrap(),
        };
        let wanted = json!({
            "goog:chromeOptions": {"binary": chromium, "args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", session.unwrap()["sessionId"].as_str().unwrap());
        browser.set_width(1200);
        Some(browser)
    }

    fn send(&self, path: &str, body: Value) -> Result<Value, Value> {
        self.runtime.block_on(async {
            let request = self.http.post(format!("{}{path}", self.session));
            let response = request.json(&body).send().await.unwrap();
            let is_done = response.status().is_success();
            let value = response.json::<Value>().await.unwrap()["value"].take();
            if is_done { Ok(value) } else { Err(value) }
        })
    }

    pub(super) fn open(&self, url: &str) {
        self.send("/url", json!({"url": url})).unwrap();
    }

    /// Logs in with `token` first. The browser then remembers it for this dispatcher.
    pub(super) fn open_with_token(&self, url: &str, token: &str) {
        self.open(&url.replace("://", &format!("://any:{token}@")));
    }

    /// A promise is waited for.
    pub(super) fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.send("/execute/sync", script).unwrap_or_default()
    }

    pub(super) fn await_true(&self, expression: &str) {
        wait_until(expression, || self.evaluate(expression) == true);
    }

    fn find(&self, xpath: &str) -> Option<Value> {
        let found = self.send("/element", json!({"using": "xpath", "value": xpath}));
        found.ok()
    }

    /// Acts on an element once it is there. A live page may replace it at any moment.
    fn act(&self, xpath: &str, action: &str, body: Value) {
        eventually(&format!("{xpath} is on the page"), || {
            let found = self.find(xpath)?;
            let element = found.as_object()?.values().next()?.as_str()?;
            self.send(&format!("/element/{element}/{action}"), body.clone())
                .ok()
        });
    }

    pub(super) fn click(&self, xpath: &str) {
        self.act(xpath, "click", json!({}));
    }

    pub(super) fn press(&self, xpath: &str, keys: &str) {
        self.act(xpath, "value", json!({"text": keys}));
    }

    /// Moves the mouse to the middle of an element, and then does WebDriver's pointer `steps`.
    pub(super) fn use_mouse(&self, xpath: &str, steps: &[Value]) {
        eventually(&format!("{xpath} is on the page"), || {
            let element = self.find(xpath)?;
            let script = "arguments[0].scrollIntoView({block: 'center'})";
            (self.send(
                "/execute/sync",
                json!({"script": script, "args": [element]}),
            ))
            .ok()?;
            let arrive = json!({"type": "pointerMove", "origin": element, "x": 0, "y": 0});
            let steps = [&[arrive], steps].concat();
            let mouse = json!({"type": "pointer", "id": "mouse", "actions": steps});
            self.send("/actions", json!({"actions": [mouse]})).ok()
        });
    }

    /// The second click lands on whatever the first has left in that place.
    pub(super) fn double_click(&self, xpath: &str) {
        self.evaluate("addEventListener('mousemove', ({x, y}) => { window.mouse = {x, y} })");
        self.use_mouse(xpath, &[]);
        let mut event = eventually("the mouse has moved", || {
            Some(self.evaluate("window.mouse")).filter(Value::is_object)
        });
        for count in [1, 2] {
            for kind in ["mousePressed", "mouseReleased"] {
                (event["type"], event["button"]) = (json!(kind), json!("left"));
                event["clickCount"] = json!(count);
                let command = json!({"cmd": "Input.dispatchMouseEvent", "params": event});
                self.send("/goog/cdp/execute", command).unwrap();
            }
            self.await_true("!document.body.classList.contains('busy')");
        }
    }

    /// Presses each of `keys` wherever the focus is.
    pub(super) fn type_keys(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let steps = Vec::from_iter(keys.chars().flat_map(stroke));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": steps});
        self.send("/actions", json!({"actions": [keyboard]}))
            .unwrap();
    }

    /// Says yes to the question that an action asks, and returns the question.
    pub(super) fn confirm(&self) -> String {
        let question = eventually("an action asks", || {
            let text = self.evaluate("document.querySelector('dialog[open] p')?.innerText");
            Some(text.as_str()?.to_owned())
        });
        self.click("//dialog//button[@class='dangerous']");
        question
    }

    /// The text of the page, once it has `words`.
    pub(super) fn await_text(&self, words: &str) -> String {
        eventually(&format!("the page says `{words}`"), || {
            let text = self.evaluate("document.body.innerText");
            Some(text.as_str()?.to_owned()).filter(|text| text.contains(words))
        })
    }

    pub(super) fn set_width(&self, width: u32) {
        let screen =
            json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen});
        self.send("/goog/cdp/execute", command).unwrap();
    }

    pub(super) fn set_colours(&self, scheme: &str) {
        let wish = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        let command = json!({"cmd": "Emulation.setEmulatedMedia", "params": wish});
        self.send("/goog/cdp/execute", command).unwrap();
    }

    /// Exceptions, failed requests and breaches of the content security policy.
    pub(super) fn errors(&self) -> Value {
        self.send("/se/log", json!({"type": "browser"})).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- page\n{}", self.evaluate("document.body.innerText"));
        }
        let _ = killpg(Pid::from_raw(self.driver.pid() as i32), Signal::SIGKILL);
    }
}
