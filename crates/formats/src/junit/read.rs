use std::borrow::Cow;
use std::path::Path;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, escape};

use super::{Case, MAX_TEXT, Parsed, Status, append};
use crate::error::Error;
use crate::text;

const MAX_DEPTH: usize = 256;
/// Each case copies the name of its suite, so that is bounded.
const MAX_SUITE_NAME: usize = 1024;
const YEAR: f64 = 365.0 * 86_400.0;

pub fn read(path: impl AsRef<Path>) -> Result<Parsed, Error> {
    let path = path.as_ref();
    parse(
        &text::read_bytes(path, text::MAX_BYTES)?,
        &path.display().to_string(),
    )
}

/// Parses the bytes of `file`. One that is cut off or is no JUnit report is an error.
pub fn parse(bytes: &[u8], file: &str) -> Result<Parsed, Error> {
    let source = decode(bytes);
    let mut reader = Reader::from_str(&source);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let error_at = |offset: u64, cause: &dyn std::fmt::Display| {
        let line = source
            .bytes()
            .take(offset as usize)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1;
        Error::at(file, line, format!("not valid JUnit XML: {cause}"))
    };
    let mut state = State::default();
    loop {
        match reader
            .read_event()
            .map_err(|error| error_at(reader.error_position(), &error))?
        {
            Event::Start(tag) => state
                .open(&tag)
                .map_err(|cause| error_at(reader.buffer_position(), &cause))?,
            Event::End(_) => state.close(),
            Event::Text(text) => state.text(&text),
            Event::CData(text) => state.text(&text),
            Event::GeneralRef(name) => state.text(&unescape(&format!("&{};", &*name))),
            Event::Eof => {
                return state
                    .finish(file)
                    .map_err(|cause| error_at(reader.buffer_position(), &cause));
            }
            _ => {}
        }
    }
}

/// Follows the declared encoding if the bytes are not UTF-8. Tests print anything, so nothing is
/// refused.
fn decode(bytes: &[u8]) -> String {
    let declared = || {
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(100)]);
        match Reader::from_str(head.trim_start()).read_event() {
            Ok(Event::Decl(declaration)) => declaration.encoder(),
            _ => None,
        }
    };
    match declared().filter(|encoding| encoding.is_ascii_compatible()) {
        Some(encoding) if std::str::from_utf8(bytes).is_err() => {
            text::decode_lossy(encoding.decode(bytes).0.as_bytes())
        }
        _ => text::decode_lossy(bytes),
    }
}

/// An entity that XML does not define stays as written, so no DTD is ever expanded.
fn unescape(text: &str) -> Cow<'_, str> {
    escape::unescape(text).unwrap_or(Cow::Borrowed(text))
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let found = tag
        .attributes()
        .with_checks(false)
        .flatten()
        .find(|attribute| attribute.key.0 == name)?;
    Some(unescape(&found.value).into_owned())
}

/// What an open element is to us.
enum Open {
    /// The `testsuites` around the suites.
    Root,
    Suite(Suite),
    Case,
    /// A failure outside any case, such as a class that could not be set up. It becomes a case.
    SuiteFailure,
    Details,
    Output,
    Other,
}

struct Suite {
    name: String,
    /// Mocha names the file here, and not in each case.
    file: Option<String>,
    /// Whether it says that it has no tests.
    counts_none: bool,
    cases_before: usize,
    /// Whether its attributes count a failure or an error.
    counts_failures: bool,
    faults_before: usize,
}

#[derive(Default)]
struct State {
    open: Vec<Open>,
    case: Option<Case>,
    /// The text of the current case's open child.
    text: String,
    cases: Vec<Case>,
    rerun: Vec<usize>,
    empty_suites: Vec<Case>,
    is_junit: bool,
    ambiguous_time: Option<String>,
    /// The failures seen so far. Surefire's suites also count those of tests that passed when run
    /// again.
    faults: usize,
}

impl State {
    fn open(&mut self, tag: &BytesStart<'_>) -> Result<(), String> {
        if self.open.len() == MAX_DEPTH {
            return Err(format!(
                "elements are nested deeper than the limit of {MAX_DEPTH}"
            ));
        }
        let name = tag.local_name();
        let name: &str = name.as_ref();
        self.is_junit |= matches!(name, "testsuites" | "testsuite" | "testcase");
        if matches!(name, "flakyFailure" | "flakyError") {
            self.faults += 1;
            self.rerun
                .extend(self.case.as_ref().map(|_| self.cases.len()));
        }
        let element = match (name, self.open.last(), &mut self.case) {
            ("testsuites", _, None) => Open::Root,
            ("testsuite", _, None) => {
                let mut name = attribute(tag, "name").unwrap_or_default();
                name.truncate(name.floor_char_boundary(MAX_SUITE_NAME));
                let count = |key| attribute(tag, key)?.parse::<u64>().ok();
                Open::Suite(Suite {
                    name,
                    file: attribute(tag, "file").filter(|file| file.len() <= MAX_SUITE_NAME),
                    counts_none: count("tests") == Some(0),
                    cases_before: self.cases.len(),
                    counts_failures: count("failures").max(count("errors")) > Some(0),
                    faults_before: self.faults,
                })
            }
            ("testcase", _, None) => {
                self.case = Some(self.begin_case(tag));
                Open::Case
            }
            ("error" | "failure", Some(Open::Root | Open::Suite(_)), None) => {
                let message = attribute(tag, "message").unwrap_or_default();
                self.case = Some(suite_failure(self.suite_name(), message));
                Open::SuiteFailure
            }
            (_, Some(Open::Case), Some(case)) => {
                self.text.clear();
                open_child(case, name, tag)
            }
            _ => Open::Other,
        };
        self.open.push(element);
        Ok(())
    }

    /// The innermost first.
    fn suites(&self) -> impl Iterator<Item = &Suite> {
        self.open.iter().rev().filter_map(|open| match open {
            Open::Suite(suite) => Some(suite),
            _ => None,
        })
    }

    fn suite_name(&self) -> String {
        let innermost = self.suites().next();
        innermost
            .map(|suite| suite.name.clone())
            .unwrap_or_default()
    }

    fn begin_case(&mut self, tag: &BytesStart<'_>) -> Case {
        let time = attribute(tag, "time").unwrap_or_default();
        if is_ambiguous(&time) {
            self.ambiguous_time.get_or_insert_with(|| time.clone());
        }
        let status = match attribute(tag, "status").as_deref() {
            Some("disabled" | "notrun" | "skipped") => Status::Skipped,
            Some("fail" | "failed" | "failure") => Status::Failed,
            Some("error") => Status::Error,
            _ => Status::Passed,
        };
        Case {
            suite: self.suite_name(),
            classname: attribute(tag, "classname").unwrap_or_default(),
            name: attribute(tag, "name").unwrap_or_default(),
            file: attribute(tag, "file").or_else(|| self.suites().find_map(|s| s.file.clone())),
            status,
            seconds: seconds(&time),
            ..Case::default()
        }
    }

    fn text(&mut self, text: &str) {
        if self.case.is_some() && self.text.len() <= MAX_TEXT {
            self.text.push_str(text);
        }
    }

    fn close(&mut self) {
        let element = self.open.pop();
        if let Some(Open::Suite(suite)) = &element
            && suite.counts_failures
            && suite.faults_before == self.faults
        {
            let message = "the suite counts a failure that none of its tests has".to_owned();
            self.faults += 1;
            self.cases.push(suite_failure(suite.name.clone(), message));
        }
        if let Some(Open::Suite(suite)) = &element
            && suite.counts_none
            && suite.cases_before == self.cases.len()
        {
            self.empty_suites.push(Case {
                suite: suite.name.clone(),
                name: suite.name.clone(),
                file: suite.file.clone(),
                status: Status::Skipped,
                seconds: Some(0.0),
                message: "it has no tests".to_owned(),
                ..Case::default()
            });
        }
        let (Some(element), Some(case)) = (element, &mut self.case) else {
            return;
        };
        match element {
            Open::Details | Open::SuiteFailure => append(&mut case.details, &self.text),
            Open::Output => append(&mut case.output, &self.text),
            Open::Case => {}
            Open::Root | Open::Suite(_) | Open::Other => return,
        }
        self.text.clear();
        if matches!(element, Open::Case | Open::SuiteFailure) {
            if case.message.is_empty() {
                case.message = case.details.lines().next().unwrap_or_default().to_owned();
            }
            self.faults += usize::from(matches!(case.status, Status::Failed | Status::Error));
            self.cases.extend(self.case.take());
        }
    }

    fn finish(self, file: &str) -> Result<Parsed, &'static str> {
        if !self.open.is_empty() {
            return Err("the file ends before its elements do");
        }
        if !self.is_junit {
            return Err("there is no `testsuite` element");
        }
        let warning = |time| {
            format!(
                "{file}: took the comma in times like `{time}` for a decimal point, though it may mark thousands"
            )
        };
        Ok(Parsed {
            cases: self.cases,
            rerun: self.rerun,
            empty_suites: self.empty_suites,
            warnings: self.ambiguous_time.map(warning).into_iter().collect(),
        })
    }
}

fn suite_failure(suite: String, message: String) -> Case {
    Case {
        name: suite.clone(),
        suite,
        status: Status::Error,
        message,
        ..Case::default()
    }
}

fn open_child(case: &mut Case, name: &str, tag: &BytesStart<'_>) -> Open {
    let status = match name {
        "failure" => Status::Failed,
        "error" => Status::Error,
        "skipped" if case.status <= Status::Passed => Status::Skipped,
        // A rerun changes nothing: a test that never passed has a `failure` too.
        "system-out" | "system-err" | "flakyFailure" | "flakyError" | "rerunFailure"
        | "rerunError" => return Open::Output,
        _ => return Open::Other,
    };
    if case.message.is_empty() || case.status == Status::Skipped {
        case.message = attribute(tag, "message").unwrap_or_default();
    }
    case.status = if status == Status::Skipped {
        status
    } else {
        status.max(case.status)
    };
    Open::Details
}

/// A time in any locale. With both marks the last is the decimal one; a lone comma is decimal too.
pub(crate) fn seconds(time: &str) -> Option<f64> {
    let mut digits: String = time
        .chars()
        .filter(|c| !c.is_whitespace() && *c != '\'')
        .collect();
    if let Some(last) = digits.rfind([',', '.']) {
        let (whole, fraction) = (&digits[..last], &digits[last + 1..]);
        let point = if whole.contains(&digits[last..=last]) {
            ""
        } else {
            "."
        };
        digits = format!("{}{point}{fraction}", whole.replace([',', '.'], ""));
    }
    plausible(digits.strip_suffix('s').unwrap_or(&digits).parse().ok()?)
}

pub(crate) fn plausible(seconds: f64) -> Option<f64> {
    (0.0..=YEAR).contains(&seconds).then_some(seconds)
}

/// Whether a time such as `1,078` could be either one second or a thousand.
fn is_ambiguous(time: &str) -> bool {
    time.trim().split_once(',').is_some_and(|(whole, rest)| {
        matches!(whole.parse::<u16>(), Ok(1..=999))
            && rest.len() == 3
            && rest.bytes().all(|byte| byte.is_ascii_digit())
    })
}
