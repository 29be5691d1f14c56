//! Finds series by any text that their cards show.

use perflane_fleet::trends::SeriesName;

/// What a card shows besides its names.
#[derive(Default)]
pub(crate) struct Latest<'a> {
    pub(crate) value: Option<f64>,
    pub(crate) unit: Option<&'a str>,
    pub(crate) has_open_regression: bool,
}

enum Term {
    Word(String),
    /// A number, and `threads` or the start of that word.
    Threads(u32, String),
}

pub(crate) struct Search(Vec<Term>);

impl Search {
    pub(crate) fn new(text: &str) -> Self {
        let text = text.to_lowercase();
        let words = text.split_whitespace().filter(|word| *word != "·");
        let (mut words, mut terms) = (words.peekable(), Vec::new());
        while let Some(word) = words.next() {
            let threads = whole_number(word).and_then(|count| {
                let noun = words.next_if(|next| "threads".starts_with(next))?;
                Some(Term::Threads(count, noun.to_owned()))
            });
            terms.push(threads.unwrap_or_else(|| Term::Word(word.to_owned())));
        }
        Self(terms)
    }

    /// Any part of a name matches. The card's other words match only whole, as `read` would
    /// otherwise be found in every `threads`.
    pub(crate) fn finds(&self, name: &SeriesName, latest: &Latest) -> bool {
        let branch = name.branch.as_deref().unwrap_or_default();
        let variant = name.variant.as_ref();
        let variant = variant.map_or(String::new(), |variant| format!("{variant}/"));
        let (task, test, metric) = (&name.task, &name.test, &name.metric);
        let names = format!("{branch} {variant}{task} {test} {metric}").to_lowercase();
        let unit = latest.unit.unwrap_or_default().to_lowercase();
        self.0.iter().all(|term| match term {
            Term::Threads(count, noun) => {
                let mut numbers = names.split(|c: char| !c.is_ascii_digit());
                let is_named = names.contains(noun) && numbers.any(|n| n.parse() == Ok(*count));
                name.threads == *count || is_named
            }
            Term::Word(word) => {
                names.contains(word)
                    || matches!(word.as_str(), "thread" | "threads")
                    || whole_number(word) == Some(name.threads)
                    || unit.split_whitespace().any(|part| part == word)
                    || latest.value.is_some_and(|value| is_shown_as(value, word))
                    || (latest.has_open_regression && word == "regression")
            }
        })
    }
}

fn whole_number(word: &str) -> Option<u32> {
    word.replace(',', "").parse().ok()
}

/// A card rounds to a whole number from 1,000 on, and to four digits below that.
fn is_shown_as(value: f64, word: &str) -> bool {
    let last_digit = 10f64.powf(value.abs().log10().floor() - 3.0).min(1.0);
    let typed = word.replace(',', "").parse::<f64>();
    typed.is_ok_and(|typed| (typed - value).abs() <= 0.500_001 * last_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(text: &str, test: &str, threads: u32) -> bool {
        let name = SeriesName {
            project: "db".into(),
            branch: Some("main".into()),
            variant: Some("big".into()),
            task: "t".into(),
            test: test.into(),
            metric: "Lag".into(),
            threads,
        };
        let latest = Latest {
            value: Some(1234.4),
            unit: Some("ms"),
            has_open_regression: true,
        };
        Search::new(text).finds(&name, &latest)
    }

    #[test]
    fn all_that_a_card_shows_finds_it() {
        let card = "Lag 1,234 ms main · big/t · insert · 16 threads regression";
        for text in card.split(' ').chain([card, "", "16 thr", "SERT  big"]) {
            assert!(finds(text, "insert", 16), "{text}");
        }
        for text in ["read", "1,235", "small/t", "insert us", "1 thread"] {
            assert!(!finds(text, "insert", 16), "{text}");
        }
    }

    #[test]
    fn a_count_of_threads_is_matched_whole() {
        for (test, threads, is_found) in [
            ("insert", 160, false),
            ("insert", 116, false),
            ("16", 4, false),
            ("load_160_threads", 1, false),
            ("load_16_threads", 1, true),
        ] {
            assert_eq!(finds("16 threads", test, threads), is_found, "{test}");
        }
    }
}
