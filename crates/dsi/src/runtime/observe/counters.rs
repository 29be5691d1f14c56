//! The kernel's counters for a whole machine at one moment, and the usage between two moments.

use perflane_formats::telemetry::Usage;
use procfs_core::net::InterfaceDeviceStatus;
use procfs_core::{
    DiskStat, DiskStats, ExplicitSystemInfo, FromRead, FromReadSI, KernelStats, Meminfo, ProcResult,
};

/// In the order in which [`Counters::parse`] takes their contents.
pub(super) const FILES: [&str; 4] = [
    "/proc/stat",
    "/proc/meminfo",
    "/proc/diskstats",
    "/proc/net/dev",
];
/// The unit of CPU time in `/proc`, on every architecture that Linux servers use.
pub(super) const TICKS_PER_SECOND: u64 = 100;
const SECTOR_BYTES: u64 = 512;
/// Devices whose traffic is no disk's, or is counted again by the disks below them.
const NOT_DISKS: [&str; 5] = ["loop", "ram", "zram", "dm-", "md"];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counters {
    /// Seconds on a clock of the machine.
    pub(super) at: f64,
    pub(super) cores: usize,
    pub(super) memory: u64,
    user: u64,
    system: u64,
    iowait: u64,
    steal: u64,
    idle: u64,
    sectors_read: u64,
    sectors_written: u64,
    writes: u64,
    received: u64,
    sent: u64,
    switches: u64,
}

impl Counters {
    pub(super) fn parse(at: f64, [stat, memory, disks, network]: [&[u8]; 4]) -> ProcResult<Self> {
        let system = ExplicitSystemInfo {
            boot_time_secs: 0,
            ticks_per_second: TICKS_PER_SECOND,
            page_size: 4096,
            is_little_endian: true,
        };
        let kernel = KernelStats::from_read(stat, &system)?;
        let (cpu, memory) = (&kernel.total, Meminfo::from_read(memory)?);
        let available = memory.mem_available.unwrap_or(memory.mem_free);
        let devices = DiskStats::from_read(disks)?.0;
        let disks: Vec<_> = devices.iter().filter(|d| is_disk(d, &devices)).collect();
        let interfaces = InterfaceDeviceStatus::from_read(network)?.0;
        Ok(Self {
            at,
            cores: kernel.cpu_time.len(),
            memory: memory.mem_total.saturating_sub(available),
            user: cpu.user + cpu.nice,
            system: cpu.system + cpu.irq.unwrap_or(0) + cpu.softirq.unwrap_or(0),
            iowait: cpu.iowait.unwrap_or(0),
            steal: cpu.steal.unwrap_or(0),
            idle: cpu.idle,
            sectors_read: disks.iter().map(|disk| disk.sectors_read).sum(),
            sectors_written: disks.iter().map(|disk| disk.sectors_written).sum(),
            writes: disks.iter().map(|disk| disk.writes).sum(),
            received: interfaces.values().map(|one| one.recv_bytes).sum(),
            sent: interfaces.values().map(|one| one.sent_bytes).sum(),
            switches: kernel.ctxt,
        })
    }

    /// A sum falls when a device goes away, and then counts as no growth.
    pub(super) fn usage_since(&self, earlier: &Self) -> Usage {
        let grown = |of: fn(&Self) -> u64| of(self).saturating_sub(of(earlier)) as f64;
        let [user, system, iowait, steal, idle] = [
            grown(|c| c.user),
            grown(|c| c.system),
            grown(|c| c.iowait),
            grown(|c| c.steal),
            grown(|c| c.idle),
        ];
        let ticks = (user + system + iowait + steal + idle).max(1.0);
        let percent = |part: f64| (1000.0 * part / ticks).round() / 10.0;
        let seconds = (self.at - earlier.at).max(0.01);
        let rate = |of| (grown(of) / seconds).round() as u64;
        let mut usage = Usage::default();
        (usage.cpu_user_percent, usage.cpu_system_percent) = (percent(user), percent(system));
        (usage.cpu_iowait_percent, usage.cpu_steal_percent) = (percent(iowait), percent(steal));
        usage.memory_bytes = self.memory;
        usage.disk_read_bytes_per_s = rate(|c| c.sectors_read * SECTOR_BYTES);
        usage.disk_write_bytes_per_s = rate(|c| c.sectors_written * SECTOR_BYTES);
        usage.disk_writes_per_s = rate(|c| c.writes);
        usage.network_in_bytes_per_s = rate(|c| c.received);
        usage.network_out_bytes_per_s = rate(|c| c.sent);
        usage.context_switches_per_s = rate(|c| c.switches);
        usage
    }
}

fn is_disk(device: &DiskStat, all: &[DiskStat]) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    // `sda1` is a partition of `sda`, and `nvme0n1p1` of `nvme0n1`. `nvme0n10` is another disk.
    let is_partition_of = |disk: &DiskStat| {
        let rest = device.name.strip_prefix(&disk.name);
        let number = match disk.name.ends_with(is_digit) {
            true => rest.and_then(|rest| rest.strip_prefix('p')),
            false => rest,
        };
        number.is_some_and(|number| number.starts_with(is_digit))
    };
    !NOT_DISKS.iter().any(|kind| device.name.starts_with(kind)) && !all.iter().any(is_partition_of)
}

#[cfg(test)]
pub(super) mod tests {
    use super::Counters;

    /// Two cores and one interface. Each device has written `sectors`.
    pub(in super::super) fn counters(
        at: f64,
        [user, steal, idle]: [u64; 3],
        sectors: u64,
    ) -> Counters {
        let cpu = format!("{user} 0 0 {idle} 0 0 0 {steal} 0 0");
        let stat =
            format!("cpu  {cpu}\ncpu0 {cpu}\ncpu1 {cpu}\nctxt {user}\nbtime 1\nprocesses 1\n");
        let devices = "sda sda1 sdaa nvme0n1 nvme0n1p1 nvme0n10 dm-0 md0 loop1".split(' ');
        let disks = devices.map(|name| format!("8 0 {name} 0 0 0 0 1 0 {sectors} 0 0 0 0\n"));
        let network = format!("\n\n  lo: {sectors} 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n");
        let (memory, disks) = (
            std::fs::read("/proc/meminfo").unwrap(),
            String::from_iter(disks),
        );
        let files = [
            stat.as_bytes(),
            &memory,
            disks.as_bytes(),
            network.as_bytes(),
        ];
        Counters::parse(at, files).unwrap()
    }

    #[test]
    fn usage_counts_each_disk_once_and_cpu_as_a_part_of_all_cores() {
        let earlier = counters(10.0, [1000, 50, 7], 0);
        let usage = counters(12.0, [1100, 90, 267], 10).usage_since(&earlier);

        assert_eq!(
            (usage.cpu_user_percent, usage.cpu_steal_percent),
            (25.0, 10.0)
        );
        assert_eq!(usage.disk_write_bytes_per_s, 4 * 10 * 512 / 2);
        assert_eq!(
            (usage.network_in_bytes_per_s, usage.context_switches_per_s),
            (5, 50)
        );
    }
}
