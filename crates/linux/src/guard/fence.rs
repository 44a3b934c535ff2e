//! The fence: a BPF device program that knows which users each GPU is open to, and until when.
//!
//! It holds the coming bookings too and reads the kernel's clock, so GPUs change hands on time even while the
//! daemon is down. It is attached with `BPF_F_ALLOW_OVERRIDE`, so any program on a cgroup below it replaces
//! it there. Only root can attach such a program. That is what exempts Rota's and Slurm's jobs, and Docker's
//! containers.

use std::ops::RangeInclusive;

use model::{DeviceNumber, Failure, Kind, OrFail, Time};
use rustix::time::{ClockId, clock_gettime};

use super::GuardScope;
use crate::bpf::instructions::{
    BPF_FUNC_GET_CURRENT_UID_GID, BPF_FUNC_KTIME_GET_BOOT_NS, BPF_JGE, BPF_JGT, BPF_JLT, BPF_JNE, BPF_MOV,
    BPF_REG_0, BPF_REG_2, BPF_REG_7, BPF_REG_8, Instruction, alu64_reg, call, jmp_imm, jmp_reg, jmp32_imm,
    load_imm64,
};
use crate::bpf::{self, AttachFlag, DEVICE, verdict};
use crate::{machine, system_files, user};

const NAME: &str = "rota_fence";
/// The register whose lower half holds the uid of the process that opens the device.
const UID: u8 = BPF_REG_7;
/// The register that holds the nanoseconds since boot.
const NOW: u8 = BPF_REG_8;
/// A device's schedule is cut off at this size. That keeps jumps within their 16 bits, and the number of
/// branches within what the kernel's verifier follows.
const MAX_INSTRUCTIONS_PER_DEVICE: usize = 12_000;

/// A period in which a device is open to some users. It begins where the period before it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessPeriod {
    pub until: Time,
    pub uids: Vec<RangeInclusive<u32>>,
}

/// The schedule of who may open each GPU device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fence {
    /// The uids that may always open every device.
    pub exempt: Vec<RangeInclusive<u32>>,
    /// Each device with its periods in order. After the last period, it is open only to the exempt uids.
    pub devices: Vec<(DeviceNumber, Vec<AccessPeriod>)>,
}

/// Returns the wall-clock time at which the kernel's boot clock was zero. It changes only if the wall clock
/// is set.
pub fn boot_clock_origin() -> Time {
    let up = clock_gettime(ClockId::Boottime);
    Time(machine::now().0 - up.tv_sec * 1000 - up.tv_nsec / 1_000_000)
}

impl Fence {
    /// Attaches the fence to the scope's cgroup. It replaces any earlier fence atomically, and outlives this
    /// process.
    pub fn attach(&self, scope: &GuardScope) -> Result<(), Failure> {
        if !user::is_root() {
            return Err(Failure::new(Kind::Denied, "the Rota daemon does not run as root")
                .hint("start the daemon as root, because only root can block SSH sessions from using GPUs"));
        }
        let dir = scope.dir()?;
        let action = || format!("restrict GPU access in the cgroup {}", dir.display());
        if bpf::attached(&dir).or_cannot(action)?.iter().any(|program| program.name != NAME) {
            let message = format!(
                "the cgroup {} already has device rules from another program (rules about which devices its \
                 processes may open), so Rota can't control access to GPUs there",
                dir.display()
            );
            return Err(Failure::new(Kind::Busy, message).hint(
                "in the [guard] section of the configuration, set the key `cgroup` to a smaller cgroup, \
                 inside this one, that contains the SSH sessions; with systemd, the value is usually \
                 \"/user.slice\"",
            ));
        }
        let attached = bpf::attach(&dir, NAME, &self.program(boot_clock_origin()), AttachFlag::AllowOverride);
        attached
            .or_cannot(action)
            .map_err(|failure| failure.hint("stopping SSH sessions from using GPUs needs Linux 5.8 or newer"))
    }

    /// Assembles the program. `origin` is the result of [`boot_clock_origin`].
    fn program(&self, origin: Time) -> Vec<Instruction> {
        let mut program = bpf::prologue();
        program.extend([
            call(BPF_FUNC_KTIME_GET_BOOT_NS),
            alu64_reg(BPF_MOV, NOW, BPF_REG_0),
            call(BPF_FUNC_GET_CURRENT_UID_GID),
            alu64_reg(BPF_MOV, UID, BPF_REG_0),
        ]);
        for (device, periods) in &self.devices {
            let mut block = Vec::new();
            for AccessPeriod { until, uids } in periods {
                let check = allow_only([&self.exempt[..], uids].concat());
                if block.len() + check.len() > MAX_INSTRUCTIONS_PER_DEVICE {
                    break;
                }
                let until = until.since(origin).0.saturating_mul(1_000_000);
                // If the period is over, jump to the next one.
                block.extend(load_imm64(BPF_REG_2, until));
                block.push(jmp_reg(BPF_JGE, NOW, BPF_REG_2, check.len() as i16));
                block.extend(check);
            }
            block.extend(allow_only(self.exempt.clone()));
            program.push(jmp_imm(BPF_JNE, DEVICE, bpf::device_key(*device), block.len() as i16));
            program.extend(block);
        }
        program.extend(verdict(true));
        program
    }
}

/// Returns instructions that end the program, by allowing the access for these uids and denying it for any
/// other.
fn allow_only(mut uids: Vec<RangeInclusive<u32>>) -> Vec<Instruction> {
    uids.sort_by_key(|range| *range.start());
    uids.dedup_by(|next, kept| {
        let joins = *next.start() <= kept.end().saturating_add(1);
        if joins {
            *kept = *kept.start()..=*kept.end().max(next.end());
        }
        joins
    });
    // The ranges are in rising order, so a uid below one range is in no later one, and jumps straight to the
    // denial. That leaves the verifier one path for each range.
    let checks = uids.iter().zip((0..uids.len()).rev()).flat_map(|(range, later_ranges)| {
        let [allow, exit] = verdict(true);
        let below = jmp32_imm(BPF_JLT, UID, *range.start(), (4 * later_ranges + 3) as i16);
        [below, jmp32_imm(BPF_JGT, UID, *range.end(), 2), allow, exit]
    });
    checks.chain(verdict(false)).collect()
}

/// Returns whether a fence is attached to the scope's cgroup.
pub fn is_attached(scope: &GuardScope) -> bool {
    scope.dir().is_ok_and(|dir| is_on(&dir))
}

pub(crate) fn is_on(cgroup: &std::path::Path) -> bool {
    bpf::attached(cgroup).is_ok_and(|programs| programs.iter().any(|program| program.name == NAME))
}

/// Detaches the fence. Returns whether there was one.
pub fn detach(scope: &GuardScope) -> Result<bool, Failure> {
    let dir = scope.dir()?;
    if !dir.exists() {
        return Ok(false);
    }
    bpf::detach(&dir, NAME)
        .or_cannot(|| format!("remove the GPU restrictions from the cgroup {}", dir.display()))
}

/// Returns the uids that count as one user: their own, and those of their rootless containers.
pub fn ids_of(member: &model::UserRef, subordinates: &user::SubordinateIds) -> Vec<RangeInclusive<u32>> {
    subordinates.of(member).chain([member.uid.0..=member.uid.0]).collect()
}

/// Returns the uids of root and of services. systemd has two more ranges, for the login screen and for
/// services with `DynamicUser`. Those count only if no person can have such a uid, which is unknown if a
/// directory supplies users.
pub fn ids_of_services() -> Vec<RangeInclusive<u32>> {
    const SYSTEMD_RANGES: [RangeInclusive<u32>; 2] = [60_578..=60_705, 61_184..=65_519];
    let lookups = system_files::read("/etc/nsswitch.conf").unwrap_or_default();
    let mut sources = lookups
        .lines()
        .filter_map(|line| line.trim().strip_prefix("passwd:"))
        .flat_map(str::split_whitespace);
    let has_directory = sources.any(|source| !["files", "systemd"].contains(&source));
    let passwd = system_files::read("/etc/passwd").unwrap_or_default();
    let local_ids = || passwd.lines().filter_map(|line| line.split(':').nth(2)?.parse::<u32>().ok());
    let has_no_person =
        |ids: &RangeInclusive<u32>| !has_directory && !local_ids().any(|uid| ids.contains(&uid));
    [0..=*user::UID_MIN - 1].into_iter().chain(SYSTEMD_RANGES.into_iter().filter(has_no_person)).collect()
}

#[cfg(test)]
mod tests {
    use model::Span;

    use super::*;
    use crate::bpf::interpreter::Access;

    #[test]
    fn a_gpu_changes_hands_on_schedule_and_then_closes() {
        let boot = Time(1_000_000);
        let until = |hours| boot + Span::hours(hours);
        let schedule = vec![
            AccessPeriod { until: until(1), uids: vec![200_000..=265_535, 1001..=1001] },
            AccessPeriod { until: until(2), uids: vec![1002..=1002] },
        ];
        let fence =
            Fence { exempt: vec![0..=999], devices: vec![(DeviceNumber { major: 195, minor: 0 }, schedule)] };
        let program = fence.program(boot);
        let admitted = |minor, minutes: u64| {
            let nanoseconds_since_boot = minutes * 60_000_000_000;
            let mut uids = vec![0, 1000, 1001, 1002, 265_535, 265_536];
            uids.retain(|&uid| {
                Access { uid, nanoseconds_since_boot, ..Access::open(195, minor) }.is_allowed_by(&program)
            });
            uids
        };
        assert_eq!(admitted(0, 59), [0, 1001, 265_535]);
        assert_eq!(admitted(0, 60), [0, 1002]);
        assert_eq!(admitted(0, 120), [0]);
        assert_eq!(admitted(1, 120).len(), 6);
    }
}
