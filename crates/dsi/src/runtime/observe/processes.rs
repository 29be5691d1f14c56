//! How much CPU time went to processes that are not the task's.

use std::collections::{BTreeMap, HashMap, HashSet};

use procfs_core::process::{Stat, StatFlags};

use crate::host::process::FamilyId;

/// The processes of a machine at one moment. The kernel's threads are left out, as they mostly do
/// the test's own I/O.
#[derive(Default)]
pub(super) struct Processes(HashMap<i32, Process>);

struct Process {
    name: String,
    parent: i32,
    /// With those of the children that it has waited for.
    ticks: u64,
    is_marked: bool,
}

impl Processes {
    pub(super) fn new(all: impl Iterator<Item = (Stat, Option<u64>)>, families: &[u64]) -> Self {
        let all = all.filter(|(stat, _)| stat.flags & StatFlags::PF_KTHREAD.bits() == 0);
        let process = |(stat, mark): (Stat, Option<u64>)| {
            let process = Process {
                parent: stat.ppid,
                ticks: (stat.utime + stat.stime).saturating_add_signed(stat.cutime + stat.cstime),
                is_marked: mark.is_some_and(|mark| families.contains(&FamilyId::number_in(mark))),
                name: stat.comm,
            };
            (stat.pid, process)
        };
        Self(all.map(process).collect())
    }

    /// The process, its parent, and so on.
    fn lineage(&self, id: i32) -> impl Iterator<Item = (i32, &Process)> {
        let entry = |id| Some((id, self.0.get(&id)?));
        // Ids that were reused while the list was read could form a circle.
        std::iter::successors(entry(id), move |(_, one)| entry(one.parent)).take(self.0.len())
    }

    /// The task's processes, and their ancestors, such as perflane and sshd. Those inherit the CPU
    /// time of the task's commands when they wait for them.
    fn of_task(&self) -> HashSet<i32> {
        let ids = self.0.keys().copied();
        let own = ids.filter(|id| self.lineage(*id).any(|(_, one)| one.is_marked));
        own.flat_map(|id| self.lineage(id).map(|(id, _)| id))
            .collect()
    }

    /// The ticks that the other processes have used since `earlier`, by name, the most first.
    pub(super) fn others_since(&self, earlier: &Self) -> Vec<(&str, u64)> {
        // A process that has ended has passed all its time on, also that from before `earlier`.
        let mut before: HashMap<i32, u64> = HashMap::new();
        for (id, process) in &earlier.0 {
            let heir = earlier.lineage(*id).find(|(id, _)| self.0.contains_key(id));
            if let Some((heir, _)) = heir {
                *before.entry(heir).or_default() += process.ticks;
            }
        }
        let (own, own_earlier) = (self.of_task(), earlier.of_task());
        // Without a mark to go by, the test itself would count as a disturbance.
        if own_earlier.is_empty() {
            return Vec::new();
        }
        let mut by_name: BTreeMap<&str, u64> = BTreeMap::new();
        for (id, process) in &self.0 {
            if !own.contains(id) && !own_earlier.contains(id) {
                let before = before.get(id).copied().unwrap_or(0);
                *by_name.entry(&process.name).or_default() += process.ticks.saturating_sub(before);
            }
        }
        let mut others = Vec::from_iter(by_name);
        others.retain(|(_, ticks)| *ticks > 0);
        others.sort_by_key(|(_, ticks)| std::cmp::Reverse(*ticks));
        others
    }
}

#[cfg(test)]
mod tests {
    use super::{Process, Processes};

    fn processes(rows: &[(i32, i32, &str, u64)]) -> Processes {
        let process = |&(id, parent, name, ticks): &(i32, i32, &str, u64)| {
            let (is_marked, name) = (name == "test", name.to_owned());
            (
                id,
                Process {
                    name,
                    parent,
                    ticks,
                    is_marked,
                },
            )
        };
        Processes(rows.iter().map(process).collect())
    }

    #[test]
    fn only_the_recent_time_of_strangers_counts() {
        let earlier = processes(&[
            (1, 0, "init", 0),
            (2, 1, "perflane", 10),
            (3, 2, "test", 10),
            (4, 3, "sudo", 10),
            (5, 1, "make", 100),
            (6, 5, "cc", 5000),
        ]);
        let later = processes(&[
            (1, 0, "init", 300),
            (2, 1, "perflane", 900),
            (5, 1, "make", 5170),
            (7, 2, "another test", 40),
        ]);

        assert_eq!(
            later.others_since(&earlier),
            [("make", 70), ("another test", 40)]
        );
    }
}
