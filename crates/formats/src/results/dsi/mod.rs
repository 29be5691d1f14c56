//! The formats of DSI's workloads, whose names and values in `perf.json` match DSI's.

mod fio;
mod genny;
mod iperf;
mod linkbench;
mod sysbench;
mod tpcc;
mod ycsb;

use super::Format;
use crate::metric::Share;

pub(super) const FORMATS: &[Format] = &[
    Format::new::<ycsb::Ycsb>("load"),
    Format::new::<ycsb::Ycsb>("ycsb"),
    Format::new::<fio::Fio>("fio").with_json("\"jobname\""),
    Format {
        // The capacity of a link is measured over UDP by sending more than it can carry.
        max_failed: Share::from_percent(90),
        ..Format::new::<iperf::Iperf>("iperf").with_json("\"end\"")
    },
    Format {
        // TPC-C rolls back 1% of new orders on purpose, and a short run can draw more.
        max_failed: Share::from_percent(5),
        ..Format::new::<tpcc::Tpcc>("tpcc")
    },
    Format::new::<linkbench::Linkbench>("linkbench"),
    Format::new::<sysbench::Sysbench>("sysbench"),
    Format::new::<genny::Genny>("genny").with_json("\"ops_per_sec\""),
];
