//! `>>> name : value [unit] [threads]`, which any script can print.

use super::findings::Label;
use super::{Findings, Format, Parser, excerpt};
use crate::metric::{number, unit};

pub(super) const FORMATS: &[Format] = &[
    Format::new::<Shell>("shell").with_line_marker(b'>'),
    Format::new::<Shell>("mongoshell").with_line_marker(b'>'),
];

const FORM: &str = "`>>> name : value threads`";

#[derive(Default)]
struct Shell;

impl Parser for Shell {
    fn line(&mut self, line: &str, found: &mut Findings) {
        let Some((before, after)) = line.split_once(">>>") else {
            return;
        };
        let has_digit = || after.contains(|c: char| c.is_ascii_digit());
        match after.strip_prefix(' ').and_then(result) {
            // `set -x` and make show the command that prints a result, ahead of the result.
            _ if before.starts_with("+ ") || before.ends_with(['"', '\'']) => {}
            Some((label, value, rest)) if is_progress(before) => {
                if rest.is_some_and(|word| number::parse(word).is_some()) {
                    let line = excerpt(line);
                    found.warn(format!(
                        "`{line}` has more numbers than a value and threads"
                    ));
                }
                found.add(label, value);
            }
            None if line.starts_with(">>> ") && (after.contains(':') || has_digit()) => {
                found.unreadable(FORM, line);
            }
            _ if after.contains(':') && has_digit() => {
                let line = excerpt(line);
                found.warn(format!(
                    "expected {FORM} on a line of its own, found `{line}`"
                ));
            }
            _ => {}
        }
    }
}

/// Whether the text before `>>>` is only indentation, or progress that did not end its line.
fn is_progress(before: &str) -> bool {
    let before = before.trim();
    let is_comment = matches!(before, "#" | "//" | "--");
    !is_comment
        && (!before.contains(char::is_alphabetic)
            || before.contains('%')
            || before.ends_with("..."))
}

/// The metric and its value, and the first word that is left over.
fn result(text: &str) -> Option<(Label, f64, Option<&str>)> {
    let (name, numbers) = text.rsplit_once(" : ")?;
    let mut words = numbers.split_whitespace().peekable();
    let (value, attached) = number::split_unit(words.next()?);
    let value = number::parse(value)?;
    let mut unit = match attached {
        "" => words.next_if(|word| unit::is_known(word)),
        _ => Some(unit::is_known(attached).then_some(attached)?),
    };
    let threads = words.next().map_or(Some(1), |word| word.parse().ok())?;
    if unit.is_none() {
        unit = words.next_if(|word| unit::is_known(word));
    }
    let name = Some(name.trim()).filter(|name| !name.is_empty())?;
    let label = Label::new(name).threads(threads);
    Some((label.unit(unit.unwrap_or_default()), value, words.next()))
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read};

    #[test]
    fn colour_progress_and_units_do_not_spoil_a_result() {
        for (line, expected) in [
            ("\x1b[1;32m>>> a : \x1b[0m15 4\x1b[0m", "a@4=15 higher"),
            ("12%\r57%\r\x1b[K>>> a : 15 4\r\r\n", "a@4=15 higher"),
            ("....>>> a : 15 4", "a@4=15 higher"),
            ("100%|##| 5/5 [4.9it/s]>>> a : 15 4", "a@4=15 higher"),
            (">>> a : 15ms 4", "a@4=15 ms lower"),
            (">>> a : 15 ops/s", "a@1=15 ops/s higher"),
            (">>> a : 15 4 µs", "a@4=15 µs lower"),
            (">>> a : 1520,75 4", "a@4=1520.75 higher"),
            (">>> a : 15 4 failed: too slow", "a@4=15 higher"),
            ("+ echo '>>> a : 15 4'\n>>> a : 15 4", "a@4=15 higher"),
            (">>> a : 990 ns\n>>> a : 1.01 us", "a@1=1000 ns lower"),
        ] {
            let results = read("shell", line);
            assert_eq!(brief(&results), [expected], "{line}");
            assert_eq!(results.all_warnings(), [""; 0], "{line}");
        }
    }

    #[test]
    fn lines_without_a_result_are_counted_whatever_ends_them() {
        let results = read(
            "shell",
            "a\n\nb\r\nc\nd\re\r\r\nf\n>>> a : nan\ng\n>>> b : 2\nh\n",
        );
        assert_eq!(brief(&results), ["b@1=2 higher"]);
        let warnings = results.all_warnings();
        assert!(warnings[0].starts_with("output:8: "), "{warnings:?}");
    }

    #[test]
    fn a_line_that_only_looks_like_a_result_is_quoted() {
        for line in [
            ">>> a : 1,520 4",
            ">>> a : nan 1",
            ">>> a : 12 apples",
            ">>> a : 1 520.5 4",
            ">>> a :  ",
            ">>> a: 15",
            ">>>a : 15",
            "# >>> a : 15 1",
            "a_test.go:9: >>> a : 15 1",
        ] {
            let results = read("shell", format!("{line}\n>>> b : 2\n"));
            assert_eq!(brief(&results), ["b@1=2 higher"], "{line}");
            let warnings = results.all_warnings();
            assert!(warnings[0].starts_with("output:1: "), "{warnings:?}");
            assert!(warnings[0].ends_with(&format!("`{line}`")), "{warnings:?}");
        }
    }
}
