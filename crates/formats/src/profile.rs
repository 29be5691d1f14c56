//! A CPU profile as folded stacks, and its flame graphs.

use std::collections::BTreeMap;
use std::io;

use inferno::collapse::{Collapse, perf};
use inferno::flamegraph;

use crate::error::Error;

/// With a fixed width the labels fit their frames also where the graph's script may not run.
const GRAPH_WIDTH: usize = 1200;

/// The samples of each stack. A stack's frames are joined by `;`, the outermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile(BTreeMap<String, u64>);

impl Profile {
    /// Reads lines such as `main;parse;malloc 12`.
    pub fn parse(folded: &str, file: &str) -> Result<Self, Error> {
        let mut profile = Self::default();
        for (number, line) in (1..).zip(folded.lines()) {
            let line = line.trim();
            if line.is_empty() || line.starts_with("# ") {
                continue;
            }
            let parts = line.rsplit_once([' ', '\t']);
            let Some((stack, Ok(count))) = parts.map(|(stack, count)| (stack, count.parse()))
            else {
                let cause = "expected a folded stack and a whole number, such as `main;parse 12`";
                return Err(Error::at(file, number, cause));
            };
            // No XML document can hold most control characters.
            profile.count(stack.trim_end().replace(char::is_control, " "), count);
        }
        Ok(profile)
    }

    /// Folds the output of `perf script`.
    pub fn of_perf_script(output: impl io::BufRead, file: &str) -> Result<Self, Error> {
        let mut folded = Vec::new();
        let read = perf::Folder::default().collapse(output, &mut folded);
        read.map_err(|cause| Error::new(file, cause))?;
        Self::parse(&String::from_utf8_lossy(&folded), file)
    }

    fn count(&mut self, stack: String, samples: u64) {
        if samples > 0 {
            let known = self.0.entry(stack).or_default();
            *known = known.saturating_add(samples);
        }
    }

    /// Adds the samples of `other`, below the frame `root` if there is one.
    pub fn add(&mut self, other: Self, root: Option<&str>) {
        for (stack, samples) in other.0 {
            let below = root.map(|root| format!("{root};{stack}"));
            self.count(below.unwrap_or(stack), samples);
        }
    }

    pub fn stacks(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(stack, samples)| (&**stack, *samples))
    }

    pub fn samples(&self) -> u64 {
        self.0.values().fold(0, |sum, n| sum.saturating_add(*n))
    }

    pub fn to_folded(&self) -> String {
        let line = |(stack, samples)| format!("{stack} {samples}\n");
        self.stacks().map(line).collect()
    }

    /// An SVG document. It fails for a profile without samples.
    pub fn flame_graph(&self, title: &str) -> io::Result<Vec<u8>> {
        draw(&self.to_folded(), title)
    }

    /// Its flame graph, red where a function's share is larger than in `baseline` and blue where it
    /// is smaller.
    pub fn differential_flame_graph(&self, baseline: &Self, title: &str) -> io::Result<Vec<u8>> {
        let scale = self.samples() as f64 / baseline.samples().max(1) as f64;
        let line = |(stack, samples)| {
            let before = baseline.0.get(stack).copied().unwrap_or(0) as f64;
            format!("{stack} {} {samples}\n", (before * scale).round())
        };
        draw(&self.stacks().map(line).collect::<String>(), title)
    }
}

fn draw(folded: &str, title: &str) -> io::Result<Vec<u8>> {
    let (mut options, mut svg) = (flamegraph::Options::default(), Vec::new());
    options.title = title.replace(char::is_control, " ");
    (options.image_width, options.deterministic) = (Some(GRAPH_WIDTH), true);
    flamegraph::from_lines(&mut options, folded.lines(), &mut svg)?;
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::Profile;

    #[test]
    fn repeated_stacks_add_up_and_a_bad_line_is_named() {
        let profile = Profile::parse("a;b c 2\r\n\r\na 1\na;b c\t3\nunused 0", "p").unwrap();
        assert_eq!(profile.to_folded(), "a 1\na;b c 5\n");

        let error = Profile::parse("a 1\nTraceback:", "p").unwrap_err();
        assert!(error.to_string().starts_with("p:2: expected"), "{error}");
    }

    #[test]
    fn names_stay_text_in_a_flame_graph() {
        let profile = Profile::parse("main;</text><script>x\u{1b}</script> 5", "p").unwrap();
        let svg = profile.differential_flame_graph(&profile, "<b>&").unwrap();
        let svg = String::from_utf8(svg).unwrap();
        assert!(svg.contains("&lt;script&gt;x &lt;") && svg.contains("&lt;b&gt;&amp;"));
        assert!(!svg.contains("<script>x"));
    }
}
