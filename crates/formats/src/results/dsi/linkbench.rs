//! The file that LinkBench writes with `-csvstats`.

use crate::metric::number;
use crate::perf::Better;
use crate::results::findings::Label;
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct Linkbench {
    columns: Option<Columns>,
    saw_other_form: bool,
}

struct Columns {
    count: usize,
    op: usize,
    /// In milliseconds.
    mean: usize,
    /// Only MongoDB's fork has this column.
    threads: Option<usize>,
}

impl Parser for Linkbench {
    fn line(&mut self, line: &str, found: &mut Findings) {
        if line.contains("Benchmark did not complete cleanly") {
            return found.failure(excerpt(line.trim()));
        }
        self.saw_other_form |= line.starts_with("threadID,") || line.contains(" p25 = ");
        let cells = line.split(',').map(|cell| cell.trim().trim_matches('"'));
        let cells: Vec<_> = cells.collect();
        let column = |name| cells.iter().position(|cell| *cell == name);
        if let Some((op, mean)) = column("op").zip(column("mean")) {
            self.columns = Some(Columns {
                count: cells.len(),
                op,
                mean,
                threads: column("threads"),
            });
        } else if let Some(columns) = &self.columns
            && cells.len() > 1
            && cells.iter().any(|cell| !cell.is_empty())
            && (cells.len() == columns.count
                || cells.get(columns.op).is_some_and(|op| is_operation(op)))
            && columns.add_row(&cells, found).is_none()
        {
            found.unreadable("a row of numbers that matches the header", line);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        if self.saw_other_form && self.columns.is_none() {
            found.problem("LinkBench's log and `-csvstream` are not read; use `-csvstats FILE`");
        }
    }
}

fn is_operation(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_ascii_uppercase())
        && cell
            .chars()
            .all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
}

impl Columns {
    fn add_row(&self, cells: &[&str], found: &mut Findings) -> Option<()> {
        // A decimal comma makes more cells, and would shift the columns.
        if cells.len() != self.count || !is_operation(cells[self.op]) {
            return None;
        }
        let (op, mean) = (cells[self.op], number::parse(cells[self.mean])?);
        let threads = self.threads.map_or(Some(1), |at| cells[at].parse().ok())?;
        let label = Label::new(op).threads(threads);
        if mean <= 0.0 {
            found.warn(format!("left out `{}`, whose mean is {mean}", excerpt(op)));
        } else if op.starts_with("LOAD_") {
            found.add(label.unit("ms").better(Better::Lower), mean);
        } else {
            found.add(label.unit("ops/s").better(Better::Higher), 1000.0 / mean);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use crate::results::testing::{brief, read, sample};

    #[test]
    fn loading_gives_a_latency_and_requests_give_a_rate() {
        assert_eq!(
            brief(&read("linkbench", sample("linkbench", "stats.csv"))),
            [
                "LOAD_NODE_BULK@8=42.5 ms lower",
                "GET_NODE@8=4000 ops/s higher",
                "ADD_LINK@8=1250 ops/s higher"
            ]
        );
    }

    #[test]
    fn each_header_gives_the_columns_of_the_rows_after_it() {
        let results = read("linkbench", "op,mean,threads\nA,4,2\nop,max,mean\nB,9,5\n");
        assert_eq!(
            brief(&results),
            ["A@2=250 ops/s higher", "B@1=200 ops/s higher"]
        );
    }

    #[test]
    fn a_row_that_gives_no_metric_is_reported() {
        let results = read(
            "linkbench",
            "op,mean,threads\nA,4,5,2\nB,4\nC,0,2\nD,1,2\nTotal,9,8\n",
        );
        assert_eq!(brief(&results), ["D@2=1000 ops/s higher"]);
        assert_eq!((results.unreadable.len(), results.warnings.len()), (3, 1));
    }

    #[test]
    fn the_log_gives_aborted_threads_and_the_flag_to_use() {
        let log = "INFO GET_NODE count = 9  p25 = [0.1,0.2]ms\n\
                   ERROR Benchmark did not complete cleanly: 1/8 request threads aborted.\n";
        let results = read("linkbench", log);
        assert!(results.failures[0].contains("1/8 request threads aborted"));
        assert!(results.problems[0].contains("-csvstats"));
    }
}
