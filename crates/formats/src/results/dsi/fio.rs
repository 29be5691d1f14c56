//! fio's `--output-format=json`.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Number;

use crate::perf::Better;
use crate::results::findings::{Label, Place};
use crate::results::{Findings, Parser, excerpt};

#[derive(Default)]
pub(super) struct Fio {
    /// The latest report. Under `--status-interval` each one replaces the one before.
    jobs: Vec<Job>,
    saw_text: bool,
}

#[derive(Deserialize)]
struct Report {
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    jobname: String,
    #[serde(default)]
    groupid: i64,
    /// Milliseconds since the epoch; 0 before the job starts, and in older releases.
    #[serde(default)]
    job_start: u64,
    #[serde(default)]
    error: i64,
    #[serde(default)]
    total_err: u64,
    write: Option<Side>,
    read: Option<Side>,
    trim: Option<Side>,
    /// From `unified_rw_reporting`.
    mixed: Option<Side>,
}

#[derive(Deserialize)]
struct Side {
    iops: Number,
    total_ios: Option<f64>,
    /// In KiB/s.
    bw: Option<f64>,
    bw_bytes: Option<f64>,
    /// In microseconds, from fio 2.
    clat: Option<Latency>,
    clat_ns: Option<Latency>,
}

#[derive(Deserialize)]
struct Latency {
    mean: f64,
}

impl Parser for Fio {
    fn line(&mut self, line: &str, _: &mut Findings) {
        self.saw_text |= line.starts_with("3;fio-") || line.contains(": (groupid=");
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        let Some(Report { jobs }) = found.decode(text) else {
            return;
        };
        let same_job = |(old, new): (&Job, &Job)| {
            old.jobname == new.jobname && (old.job_start == 0 || old.job_start == new.job_start)
        };
        if self.jobs.len() != jobs.len() || !self.jobs.iter().zip(&jobs).all(same_job) {
            add_run(&self.jobs, found);
        }
        self.jobs = jobs;
    }

    fn finish(&mut self, found: &mut Findings) {
        if self.jobs.is_empty() && self.saw_text {
            found.problem("fio's text is not read; run it with `--output-format=json`");
        }
        add_run(&self.jobs, found);
    }
}

fn add_run(jobs: &[Job], found: &mut Findings) {
    // The clones of `numjobs` share a name and a group. Other groups run at other times.
    let mut clones: IndexMap<_, Vec<&Job>> = IndexMap::new();
    for job in jobs {
        let key = (&*job.jobname, job.groupid);
        clones.entry(key).or_default().push(job);
    }
    for ((name, _), jobs) in clones {
        if let Some(job) = jobs.iter().find(|job| job.error != 0 || job.total_err > 0) {
            let (name, code) = (excerpt(name), job.error);
            found.failure(match job.total_err {
                0 => format!("the job `{name}` ended with error {code}"),
                count => format!("the job `{name}` had {count} I/O errors (error {code})"),
            });
        }
        for (at, direction) in ["write", "read", "trim", "mixed"].into_iter().enumerate() {
            let sides: Vec<_> = jobs
                .iter()
                .filter_map(|job| [&job.write, &job.read, &job.trim, &job.mixed][at].as_ref())
                .filter(|side| side.rate() > 0.0)
                .collect();
            if !sides.is_empty() {
                add_direction(name, direction, &sides, found);
            }
        }
    }
}

fn add_direction(job: &str, direction: &str, sides: &[&Side], found: &mut Findings) {
    // Each of DSI's jobs is set up to measure one thing, and `setupfiles` only prepares.
    let for_iops = job.ends_with("iops_test") || job.ends_with("streaming_bandwidth_test");
    let for_latency = job.ends_with("latency_test");
    let other = !for_iops && !for_latency && job != "setupfiles";
    let label = |what, unit, better| {
        let label = Label::new(format!("fio_{job}_{direction}_{what}"));
        let place = match direction {
            "read" | "write" if !other => Place::OwnEntry,
            _ => Place::Nowhere,
        };
        label.unit(unit).better(better).place(place)
    };
    if for_iops || other {
        let label = label("iops", "IOPS", Better::Higher);
        match sides {
            [only] => found.add_number(label, only.iops.clone()),
            _ => found.add(label, sides.iter().map(|side| side.rate()).sum()),
        }
    }
    if other && let Some(bytes) = sides.iter().map(|side| side.bytes_per_second()).sum() {
        found.add(label("bandwidth", "B/s", Better::Higher), bytes);
    }
    match mean_latency(sides) {
        Some(micros) if for_latency || other => {
            found.add(label("clat_mean", "us", Better::Lower), micros);
        }
        None if for_latency => {
            let job = excerpt(job);
            found.problem(format!("the job `{job}` has no {direction} latency"));
        }
        _ => {}
    }
}

/// In microseconds, over all I/Os of the clones.
fn mean_latency(sides: &[&Side]) -> Option<f64> {
    // fio 2 does not give the number of I/Os.
    let weight = |side: &Side| side.total_ios.unwrap_or(side.rate());
    if let [only] = sides {
        return only.micros();
    }
    let total: f64 = sides.iter().map(|side| weight(side)).sum();
    let weighted = sides.iter().map(|side| Some(side.micros()? * weight(side)));
    Some(weighted.sum::<Option<f64>>()? / total)
}

impl Side {
    fn rate(&self) -> f64 {
        self.iops.as_f64().unwrap_or_default()
    }

    fn bytes_per_second(&self) -> Option<f64> {
        self.bw_bytes.or(self.bw.map(|kib| kib * 1024.0))
    }

    fn micros(&self) -> Option<f64> {
        let from_nanos = self.clat_ns.as_ref().map(|clat| clat.mean / 1000.0);
        let micros = self.clat.as_ref().map(|clat| clat.mean).or(from_nanos);
        // `gtod_reduce` and `disable_clat` leave it at 0.
        micros.filter(|micros| *micros > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::perf::{Entry, PerfJson};
    use crate::results::Reader;
    use crate::results::testing::{brief, read, sample};

    fn job(name: &str, ios: u32, nanos: u32) -> Value {
        let side = json!({"iops": ios, "total_ios": ios, "bw": 2, "clat_ns": {"mean": nanos}});
        json!({"jobname": name, "read": side, "write": {"iops": 0}})
    }

    fn with(mut job: Value, key: &str, value: u32) -> Value {
        job[key] = value.into();
        job
    }

    fn report(jobs: &[Value]) -> String {
        format!("note: a warning\n{:#}\n", json!({"jobs": jobs}))
    }

    #[test]
    fn clones_add_up_and_latency_is_weighted_by_ios() {
        let results = read("fio", report(&[job("a", 300, 1000), job("a", 100, 5000)]));
        assert_eq!(
            brief(&results),
            [
                "fio_a_read_iops@1=400 IOPS higher",
                "fio_a_read_bandwidth@1=4096 B/s higher",
                "fio_a_read_clat_mean@1=2 us lower"
            ]
        );
        let recorded = brief(&read("fio", sample("fio", "numjobs.json")));
        assert_eq!(recorded.len(), 6);
        assert_eq!(recorded[3], "fio_mixed_read_iops@1=28100 IOPS higher");
    }

    #[test]
    fn jobs_of_one_name_in_other_groups_do_not_add_up() {
        let later = with(job("iops_test", 120, 1), "groupid", 1);
        let results = read("fio", report(&[job("iops_test", 100, 1), later]));
        assert_eq!(
            brief(&results),
            ["fio_iops_test_read_iops@1=110 IOPS higher"]
        );
    }

    #[test]
    fn only_the_last_report_of_each_run_counts() {
        let at = |start, ios| report(&[with(job("iops_test", ios, 1), "job_start", start)]);
        let output = [at(0, 0), at(7, 10), at(7, 100), at(9, 20), at(9, 104)].concat();
        let results = read("fio", output);
        assert_eq!(results.metrics[0].detail.samples, [100.0, 104.0]);
    }

    #[test]
    fn an_io_error_in_any_job_fails_the_test() {
        for (key, said) in [
            ("error", "ended with error 5"),
            ("total_err", "had 5 I/O errors"),
        ] {
            let jobs = [
                with(job("setupfiles", 9, 1), key, 5),
                job("iops_test", 9, 1),
            ];
            assert!(read("fio", report(&jobs)).failures[0].contains(said));
        }
    }

    #[test]
    fn only_the_jobs_of_dsi_reach_perf_json() {
        let jobs = ["setupfiles", "latency_test", "iops_test", "mine"].map(|n| job(n, 9, 1500));
        let mut reader = Reader::new("fio".parse().unwrap(), "t", "output");
        std::io::Write::write_all(&mut reader, report(&jobs).as_bytes()).unwrap();
        let mut perf = PerfJson::default();
        reader.finish().add_to(&mut perf, &Entry::default());
        let entries = perf.results.iter();
        let entries = entries.map(|e| format!("{} {}", e.name, e.results["1"]["ops_per_sec"]));
        assert_eq!(
            entries.collect::<Vec<_>>(),
            [
                "fio_latency_test_read_clat_mean -1.5",
                "fio_iops_test_read_iops 9"
            ]
        );
    }

    #[test]
    fn text_output_is_refused_with_the_flag_to_use() {
        let results = read("fio", "a: (groupid=0, jobs=1): err= 0: pid=12\n");
        assert!(results.problems[0].contains("--output-format=json"));
    }
}
