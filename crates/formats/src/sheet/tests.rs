use super::{Choices, Notes, Series, parse};

/// The series or the error, and the notes.
fn read_with(text: &str, choices: &Choices) -> (String, String) {
    let mut notes = Notes::default();
    let show = |s: &Series| {
        format!(
            "{} {:?}{}",
            s.name,
            s.values,
            s.unit.as_deref().unwrap_or("")
        )
    };
    let read = match parse(text, "f", choices, &mut notes) {
        Ok(series) => series.iter().map(show).collect::<Vec<_>>().join("; "),
        Err(error) => error.to_string(),
    };
    (read, notes.all().join("\n"))
}

fn read(text: &str) -> String {
    read_with(text, &Choices::default()).0
}

fn notes(text: &str) -> String {
    read_with(text, &Choices::default()).1
}

/// A file whose `ops` count the `cells`, which are divided by `|`, in the given order.
fn counted(heading: &str, cells: &str, order: &[usize]) -> String {
    let cells: Vec<_> = cells.split('|').collect();
    let row = |at: &usize| format!("\"{}\",{at}\n", cells[*at]);
    format!(
        "{heading},ops\n{}",
        String::from_iter(order.iter().map(row))
    )
}

#[test]
fn every_locale_gives_the_same_numbers() {
    for text in [
        "commit,ops\na1,1234.5\n123,7",
        "commit,ops,\n\na1,\"1,234.5\",\n,,\n123, 7 ,",
        "commit;ops\na1;1.234,5\n123;7",
        "sep=|\ncommit|ops\na1|1 234,5\n123|7",
        "Date\tops\n1/2/26\t1.2345E+03\n1/3/26\t7",
        "time,ops\n1700000000,1234.5\n1700000060,7",
        "ops\n1234,5\n7",
        "commit,ops\na,1234.5\nb,7\nTotal,1241.5\nAverage:,620.75",
        "Results; nightly\n\ncommit,ops\n,(1/s)\na,1234.5\nb,7",
        r#"{"name": "ops", "values": [1234.5, 7]}"#,
    ] {
        assert_eq!(read(text), "ops [1234.5, 7.0]", "{text}");
    }
}

#[test]
fn a_mark_before_three_digits_is_read_as_the_rest_of_its_column_suggests() {
    assert_eq!(
        read("a;b;c\n1,234;1.234;1.234\n2;2;0.5"),
        "a [1.234, 2.0]; b [1234.0, 2.0]; c [1.234, 0.5]"
    );
}

#[test]
fn headings_are_optional_and_gaps_keep_their_rows() {
    assert_eq!(read("metric,value\nmean,1\nmean,2"), "mean [1.0, 2.0]");
    assert_eq!(read("1\n2"), "column 1 [1.0, 2.0]");
    assert_eq!(read("x,1\ny,#N/A\nz,3"), "column 2 [1.0, NaN, 3.0]");
    assert_eq!(read("commit,time\na,2.5\nb,2.4"), "time [2.5, 2.4]");
}

#[test]
fn rows_that_name_their_metric_are_sorted_into_series() {
    let text = "metric,threads,value\nops,1,5\nops,8,20\nops,1,6";
    assert_eq!(read(text), "ops/1 [5.0, 6.0]; ops/8 [20.0]");
}

#[test]
fn a_fault_is_told_with_its_line() {
    for (text, fault) in [
        ("ops\n1\n2\n\n1O\n4", "f:5: ops: `1O` is not a number"),
        ("a,b\n1,2\n1,2,5", "f:3: this row has 3 cells"),
        (
            "{\"values\": [1]}\n{\"values\": [\"x\"]}",
            "f:2: invalid type",
        ),
        ("", "f: it has no column of numbers"),
    ] {
        assert!(read(text).starts_with(fault), "{}", read(text));
    }
}

#[test]
fn rows_are_put_oldest_first() {
    for (heading, cells) in [
        ("date", "2025-12-31|2026-01-02|2026-01-10|2026-02-01"),
        (
            "when",
            "2026-03-01T12:00:00+09:00|2026-03-01T04:00:00Z|2026-03-01 04:00:00.5+00|2026-03-01 00:00:00 -0500",
        ),
        ("Date", "12/31/25|1/2/26 9:00 AM|1/2/26 1:00 PM|1/13/26"),
        ("Datum", "31.12.2025|02.01.2026|10.01.2026|01.02.2026"),
        ("date", "Dec 31, 2025|Jan 2, 2026|Jan 10, 2026|Feb 1, 2026"),
        (
            "date",
            "Wed Dec 31 10:00:00 2025 +0100|Fri Jan 2 10:00:00 2026 +0100|Sat Jan 10 10:00:00 2026 +0100|Sun Feb 1 10:00:00 2026 +0100",
        ),
        ("created_at", "1767000000|1767000060|1767000120|1767000180"),
        ("Build No.", "9|10|100|1,000"),
        ("build", "998|999|1.000|1.001"),
        ("build", "998|999|1 000|1.001E+03"),
        ("build", "nightly-9|nightly-10|nightly-11|nightly-100"),
        ("version", "v1.9.0|v1.10.0-rc2|v1.10.0-rc10|1.10.0"),
    ] {
        for order in [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2]] {
            let text = counted(heading, cells, &order);
            assert_eq!(read(&text), "ops [0.0, 1.0, 2.0, 3.0]", "{text}");
            assert_eq!(notes(&text).contains(heading), order[0] != 0, "{text}");
        }
    }
}

#[test]
fn the_column_that_tells_most_decides_the_order() {
    for text in [
        ",date,ops\n0,2026-01-02,3\n1,2026-01-02,2\n2,2026-01-01,1",
        "time,ops\n1767000120,3\n1767000060,2\n1767000000,1",
        "revision,ops\nr10,2\nr11,3\nr9,1",
        "date,version,ops\n2026-01-01,1.10,2\n2026-01-02,1.11,3\n2026-01-03,1.9,1",
        "date,build,ops\n2026-01-02,7,1\n2026-01-01,8,2\n2026-01-03,9,3",
        "date,build,ops\n2026-01-01,10,1\n2026-01-02,1,2\n2026-01-03,2,3",
        "commit,run,ops\n9f3,1,1\n9f3,2,2\n1c7,1,3",
    ] {
        assert_eq!(read(text), "ops [1.0, 2.0, 3.0]", "{text}");
    }
}

#[test]
fn an_order_that_is_in_doubt_is_kept_and_named() {
    for (heading, cells, doubt) in [
        (
            "date",
            "02/03/2026|01/04/2026|03/01/2026|02/02/2026",
            "its days could be its months",
        ),
        ("date", "today|Friday|May|then", "not in one known form"),
        ("build", "5|6|5|7", "goes up and down"),
        ("version", "1.10|1.2|1.9|main", "not in one known form"),
        ("order", "5||3|7", "has gaps"),
    ] {
        let text = counted(heading, cells, &[0, 1, 2, 3]);
        assert_eq!(read(&text), "ops [0.0, 1.0, 2.0, 3.0]", "{text}");
        assert!(notes(&text).contains(doubt), "{text}");
    }
}

#[test]
fn flags_overrule_what_the_file_suggests() {
    let text = "date,step,disk,ops\n2026-01-03,2,a,1\n2026-01-02,1,a,2\n2026-01-01,3,b,3";
    let mut choices = Choices {
        keep_order: true,
        column: vec!["ops".into()],
        ..Choices::default()
    };
    assert_eq!(read_with(text, &choices).0, "ops [1.0, 2.0, 3.0]");
    (choices.keep_order, choices.order_by) = (false, Some("step".into()));
    assert_eq!(read_with(text, &choices).0, "ops [2.0, 1.0, 3.0]");
    choices.by.push("disk".into());
    assert_eq!(read_with(text, &choices).0, "a/ops [2.0, 1.0]; b/ops [3.0]");
    choices.column = vec!["b/ops".into()];
    assert_eq!(read_with(text, &choices).0, "b/ops [3.0]");
    choices.by = vec!["dsik".into()];
    assert!(read_with(text, &choices).0.contains("no column `dsik`"));
}

#[test]
fn branches_benchmarks_and_parameters_have_their_own_series() {
    let rows = "a,8,1\na,16,5\nb,8,2\nb,16,6\nc,8,3\nc,16,7";
    for heading in ["branch", "Benchmark Name", "threads", "batch_size"] {
        let text = format!("commit,{heading},ops\n{rows}");
        assert_eq!(
            read(&text),
            "8/ops [1.0, 2.0, 3.0]; 16/ops [5.0, 6.0, 7.0]",
            "{heading}"
        );
    }
    assert_eq!(
        read("commit,branch,ops\na,main,1\nb,main,2"),
        "ops [1.0, 2.0]"
    );
    assert_eq!(read("name,ops\nfirst,1\nsecond,2"), "ops [1.0, 2.0]");
    let text =
        "commit,disk,author,ops\na,ssd,x,1\nb,hdd,x,2\nc,ssd,y,3\nd,hdd,y,4\ne,ssd,x,5\nf,hdd,x,6";
    assert_eq!(
        notes(text),
        "rows that differ in `disk` are read as one series; --by 'disk' divides them"
    );
}

#[test]
fn two_parameters_divide_the_rows_and_a_flickering_result_does_not() {
    let row = |n: usize| {
        format!(
            "c{},{},{},{},{n}\n",
            n / 4,
            n % 2,
            n / 2 % 2,
            usize::from(n % 4 == 1)
        )
    };
    let rows = String::from_iter((0..12).map(row));
    let read = read(&format!("commit,depth,width,errors,ops\n{rows}"));
    assert!(
        read.contains("1/0/errors [1.0, 1.0, 1.0]; 1/0/ops [1.0, 5.0, 9.0]"),
        "{read}"
    );
    let row = |n: usize| format!("c{},{},{n}\n", n / 4, usize::from(n % 4 == 1));
    assert_eq!(
        notes(&format!(
            "commit,errors,ops\n{}",
            String::from_iter((0..12).map(row))
        )),
        ""
    );
}

#[test]
fn a_series_has_one_unit() {
    for (text, series) in [
        (
            "commit,time\na,12.5 ms\nb,1.2 s\nc,900µs\nd,0",
            "time [12.5, 1200.0, 0.9, 0.0]ms",
        ),
        ("took\n59.5s\n1m0.5s", "took [59.5, 60.5]s"),
        ("410 ms\n2 s", "column 1 [410.0, 2000.0]ms"),
        (
            "n,rate\na,\"1,234 ops/s\"\nb,2 kops/s",
            "rate [1234.0, 2000.0]ops/s",
        ),
        ("n;cpu\na;45%\nb;4,5 %", "cpu [45.0, 4.5]%"),
        ("wait (ms)\n1.5 s\n900", "wait (ms) [1500.0, 900.0]ms"),
        ("ops\n950\n1.2k", "ops [950.0, 1200.0]"),
        ("4 threads\n1\n2", "4 threads [1.0, 2.0]"),
        (
            "metric,value,unit\nt,990,ns\nm,1,KiB\nt,1.01,us",
            "t [990.0, 1010.0]ns; m [1.0]KiB",
        ),
        (
            "t\n1 ms\n2 MB",
            "f:3: t: `2 MB` is in MB, and the series before it is in ms",
        ),
        (
            "t\n45%\n46%\n0.5",
            "f:4: t: `0.5` has no unit, and the series before it is in %",
        ),
    ] {
        assert_eq!(read(text), series, "{text}");
    }
    let left_out = notes("ops,took\n1,1:02\n2,1:03");
    assert_eq!(left_out, "`took` is left out, as `1:02` is not a number");
}

#[test]
fn gaps_are_read_as_other_programs_write_them() {
    for gap in [
        "", "NA", "NaN", "null", "None", "-", "—", "#N/A", "#VALUE!", "\\N", "<NA>", "nil",
    ] {
        let text = format!("commit,t\na,{gap}\nb,{gap}\nc,2 ms");
        assert_eq!(read(&text), "t [NaN, NaN, 2.0]ms", "{gap}");
    }
    assert_eq!(
        read(r#"{"name": "NaN", "values": [NaN, null, 2]}"#),
        "NaN [NaN, NaN, 2.0]"
    );
}
