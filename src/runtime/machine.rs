//! Sharing a machine's CPUs among the ranks that run on it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use super::ranks;

/// How many ranks, this one included, may run on just the same CPUs. Where the system does not say,
/// all are taken to.
pub(super) fn ranks_on_these_cpus() -> usize {
    static PLACE: OnceLock<u64> = OnceLock::new();
    let place = *PLACE.get_or_init(|| {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let (machine, status) = (read("/proc/sys/kernel/random/boot_id"), read("/proc/self/status"));
        let mut hasher = DefaultHasher::new();
        (machine, status.lines().find(|line| line.starts_with("Cpus_allowed:"))).hash(&mut hasher);
        hasher.finish()
    });
    ranks::gather(&[place]).iter().filter(|&&other| other == place).count()
}
