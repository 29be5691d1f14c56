//! Histories of metrics for the pages to show, and what their graphs hold.

use serde_json::{Value, json};

use super::browser::Browser;
use crate::rig::{Process, Rig};
use crate::support::eventually;
use crate::trends::LANES;

/// A dispatcher on real servers and a browser, which ends first.
pub(super) struct Site {
    pub(super) browser: Browser,
    pub(super) url: String,
    _dispatcher: Process,
    pub(super) rig: Rig,
}

impl Site {
    pub(super) fn start() -> Option<Self> {
        Self::with_lanes(LANES)
    }

    pub(super) fn with_lanes(lanes: &str) -> Option<Self> {
        let (rig, browser) = super::on_servers()?;
        let dispatcher = rig.dispatcher(lanes, &[]);
        let url = dispatcher.url();
        Some(Self {
            browser,
            rig: rig.with("PERFLANE_URL", &url),
            url,
            _dispatcher: dispatcher,
        })
    }

    pub(super) fn open(&self, path: &str) {
        self.browser.open(&format!("{}{path}", self.url));
    }

    /// Posts `body` if there is one.
    pub(super) fn api(&self, path: &str, body: Option<Value>) -> Value {
        let (http, url) = (reqwest::Client::new(), format!("{}/api/v1{path}", self.url));
        let request = body.map_or(http.get(&url), |body| http.post(&url).json(&body));
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let response = request.send().await.unwrap();
            response.error_for_status().unwrap().json().await.unwrap()
        })
    }

    /// Adds the revisions `r<number>` to the task `big/t` on `main`, each with its `metrics`.
    pub(super) fn import(
        &self,
        project: &str,
        numbers: impl Iterator<Item = u32>,
        metrics: impl Fn(u32) -> Vec<Value>,
    ) {
        let run = |n| json!({"revision": format!("r{n}"), "order": n, "metrics": metrics(n)});
        let runs = Vec::from_iter(numbers.map(run));
        let import = json!({"project": project, "branch": "main", "variant": "big", "task": "t", "runs": runs});
        self.api("/trends/imports", Some(import));
    }

    /// The id of the first series of the project `db` that `search` finds.
    pub(super) fn series(&self, search: &str) -> String {
        let list = self.api(&format!("/trends/series?project=db&search={search}"), None);
        list["series"][0]["id"].as_str().unwrap().to_owned()
    }
}

/// One run of the test `insert` with 16 threads.
pub(super) fn metric(name: &str, value: u32, unit: &str) -> Value {
    json!({"test": "insert", "name": name, "threads": 16, "value": value, "better": "higher", "unit": unit})
}

/// Within 1% of 1,000, and of 800 from the revision `slow` on.
pub(super) fn level(number: u32, slow: u32) -> u32 {
    (if number < slow { 1000 } else { 800 }) + number * 7 % 11
}

/// The `x` and `y` of what the page's graph draws under `name`, once it does.
pub(super) fn trace(browser: &Browser, name: &str) -> Value {
    let traces = "document.querySelector('.canvas').data";
    let find =
        format!("{traces}.filter((t) => t.name === '{name}').map(({{x, y}}) => ({{x, y}}))[0]");
    eventually(&format!("the graph has `{name}`"), || {
        Some(browser.evaluate(&find)).filter(Value::is_object)
    })
}

/// Waits until the address has this value for `name`.
pub(super) fn await_setting(browser: &Browser, name: &str, value: Option<&str>) {
    let setting = format!("new URLSearchParams(location.search).get('{name}')");
    browser.await_true(&format!("{setting} === {}", json!(value)));
}

pub(super) fn button(within: &str, text: &str) -> String {
    format!("//*[@id='{within}']//button[text()='{text}']")
}
