//! The web pages, in a real browser.

mod archives;
mod bisections;
mod browser;
mod causes;
mod commands;
mod finding;
mod graphs;
mod history;
mod logs;
mod pool;
mod refreshing;
mod refusals;
mod results;
mod search;
mod steering;
mod triage;
mod usable;

use self::browser::Browser;
use crate::rig::Rig;

const MARKUP: &str = "<script>window.ran = 1</script><img src=x>";
const TOKEN: &str = "the-secret-of-the-ops";

/// None if the servers or the browser are missing.
fn on_servers() -> Option<(Rig, Browser)> {
    let rig = Rig::on_servers()?;
    let browser = Browser::start(&rig)?;
    Some((rig, browser))
}

/// Its `tokens.yml` gives [`TOKEN`] to an admin.
fn with_token() -> Option<(Rig, Browser)> {
    let (rig, browser) = on_servers()?;
    rig.write(
        "tokens.yml",
        format!("tokens: [{{name: ops, role: admin, token: {TOKEN}}}]"),
    );
    Some((rig, browser))
}

/// The path of the button whose whole name, as a screen reader says it, is `name`.
fn button(name: &str) -> String {
    format!("//button[@aria-label='{name}']")
}
