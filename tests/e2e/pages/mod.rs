//! The web pages, in a real browser.

mod browser;
mod causes;
mod logs;
mod pool;
mod results;
mod triage;
mod usable;

const MARKUP: &str = "<script>window.ran = 1</script><img src=x>";
