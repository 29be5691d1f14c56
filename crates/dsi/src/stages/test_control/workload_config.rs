//! The file that `config_filename` and `workload_config` describe.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::path::Path;
use std::str::Chars;

use perflane_formats::yaml::Node;

use super::entry::Entry;
use crate::base::error::Result;
use crate::runtime::task_run::{TaskRun, write_file};

/// Writes the file to the test's host, and a copy without secrets to its reports.
pub(super) async fn deliver(run: &TaskRun, entry: &Entry, reports: &Path) -> Result<()> {
    let name: Option<String> = run.config.read_opt(&entry.key("config_filename"))?;
    let (Some(name), Some(contents)) = (name, run.config.find(&entry.key("workload_config"))?)
    else {
        return Ok(());
    };
    let text = render(contents)?;
    if let Some(base) = Path::new(&name).file_name() {
        write_file(&reports.join(base), run.redact(&text))?;
    }
    entry.host.write(&name, text.as_bytes(), 0o644).await
}

fn render(mut contents: Node) -> Result<String> {
    if let Some(text) = contents.as_str() {
        return Ok(text.to_owned());
    }
    if let Some(factor) = contents.get_mut("scale_factor")
        && let Some(expression) = factor.as_str()
    {
        let value = evaluate(expression).ok_or_else(|| {
            factor.error("`scale_factor` must be arithmetic: numbers, + - * / and brackets")
        })?;
        *factor = Node::plain(&value.to_string());
    }
    Ok(sorted(&contents).to_yaml())
}

fn sorted(node: &Node) -> Node {
    match (node.as_map(), node.as_list()) {
        (Some(entries), _) => Node::map(
            entries
                .iter()
                .map(|(key, value)| (key, sorted(value)))
                .collect::<BTreeMap<_, _>>(),
        ),
        (_, Some(items)) => Node::list(items.iter().map(sorted)),
        _ => node.clone(),
    }
}

fn evaluate(expression: &str) -> Option<f64> {
    // The length also bounds the depth of the recursion.
    let compact: String = expression.split_whitespace().collect();
    let mut rest = Some(compact.chars().peekable()).filter(|_| compact.len() < 200)?;
    let value = sum(&mut rest)?;
    (rest.next().is_none() && value.is_finite()).then_some(value)
}

fn sum(rest: &mut Peekable<Chars<'_>>) -> Option<f64> {
    let mut value = product(rest)?;
    while let Some(sign) = rest.next_if(|next| "+-".contains(*next)) {
        value += product(rest)? * if sign == '+' { 1.0 } else { -1.0 };
    }
    Some(value)
}

fn product(rest: &mut Peekable<Chars<'_>>) -> Option<f64> {
    let mut value = operand(rest)?;
    while let Some(operator) = rest.next_if(|next| "*/".contains(*next)) {
        let other = operand(rest)?;
        value = if operator == '*' {
            value * other
        } else {
            value / other
        };
    }
    Some(value)
}

fn operand(rest: &mut Peekable<Chars<'_>>) -> Option<f64> {
    if rest.next_if_eq(&'(').is_some() {
        let value = sum(rest)?;
        return rest.next_if_eq(&')').map(|_| value);
    }
    let digits = std::iter::from_fn(|| rest.next_if(|next| next.is_ascii_digit() || *next == '.'));
    digits.collect::<String>().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_is_written_sorted_with_its_scale_factor_worked_out() {
        let contents = Node::map([("target", "a"), ("scale_factor", "(1 + 2) * 4 / 2")]);
        assert_eq!(render(contents).unwrap(), "scale_factor: 6\ntarget: a\n");
    }

    #[test]
    fn a_scale_factor_is_never_run_as_code() {
        for expression in ["__import__('os')", "1 +", "1 / 0", "(1", ""] {
            assert_eq!(evaluate(expression), None, "{expression}");
        }
    }
}
