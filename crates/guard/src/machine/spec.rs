//! What one machine must enforce. The daemon works it out from the settings, the bookings and the jobs.
//!
//! A node stores the last spec that it received, and enforces that spec while it is cut off.

use bookings::Occupancy;
use config::Settings;
use linux::guard::caps::Caps;
use model::{Gpu, GpuId, GuardMode, Holder, Node, Period, Span, Time, UserRef};
use serde::{Deserialize, Serialize};

/// The rules and the schedule that one machine enforces. GPUs are named by their index on that machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EnforcementSpec {
    #[serde(rename = "mode")]
    pub mode: GuardMode,
    /// Whether anyone may use a GPU that has neither a booking nor a job.
    #[serde(rename = "open_unbooked")]
    pub open_unbooked: bool,
    /// The users whom the fence never keeps out.
    #[serde(rename = "exempt")]
    pub exempt: Vec<UserRef>,
    /// The limits on the CPUs and the memory of logins.
    #[serde(rename = "caps")]
    pub caps: Caps,
    /// The time between two observations.
    #[serde(rename = "interval")]
    pub interval: Span,
    /// Whether Slurm runs jobs on the machine.
    #[serde(rename = "has_slurm")]
    pub has_slurm: bool,
    /// The pattern of people's scratch folders.
    #[serde(rename = "scratch")]
    pub scratch: Option<String>,
    /// Whether the machine is in maintenance and no job has any of its GPUs. Rota must then leave the driver
    /// closed.
    #[serde(rename = "let_go")]
    pub releases_driver: bool,
    /// The GPUs that are out of service.
    #[serde(rename = "out_of_service", default)]
    pub out_of_service: Vec<u32>,
    /// The GPUs that are out of service and that Rota leaves closed, so that they can be reset.
    #[serde(rename = "released", default)]
    pub released: Vec<u32>,
    /// Whether GPUs that drive a monitor are fenced too.
    #[serde(rename = "fence_displays", default)]
    pub fence_displays: bool,
    /// The claims of bookings. The list is empty if there is no fence.
    #[serde(rename = "bookings")]
    pub bookings: Vec<GpuClaim>,
    /// The claims of running jobs. They are listed only where they matter to the fence.
    #[serde(rename = "jobs")]
    pub jobs: Vec<GpuClaim>,
}

/// A period in which one GPU belongs to a booking or a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuClaim {
    #[serde(rename = "gpu")]
    pub gpu: u32,
    #[serde(rename = "period")]
    pub period: Period,
    /// The users whose logins the claim may let onto the GPU.
    #[serde(rename = "members")]
    pub members: Vec<UserRef>,
}

impl EnforcementSpec {
    /// Works out what a machine must enforce. The GPUs in `forced_reads` are read whatever is wrong with
    /// them.
    pub(crate) fn for_node(
        node: &Node,
        settings: &Settings,
        occupancy: &Occupancy,
        forced_reads: &[GpuId],
        now: Time,
    ) -> Self {
        let guard = &settings.guard;
        let site = &settings.site;
        let has_slurm = node.is_slurm_node();
        let mut spec = Self {
            mode: guard.mode_on(&node.name),
            open_unbooked: guard.open_unbooked,
            exempt: guard.exempt.clone(),
            caps: guard.caps,
            interval: guard.interval,
            has_slurm,
            scratch: site.storage.scratch().map(String::from),
            releases_driver: occupancy.maintenance(site, node, now).is_some()
                && node.gpus.iter().all(|gpu| occupancy.job_on(gpu).is_none()),
            fence_displays: guard.fence_displays,
            ..Self::default()
        };
        for gpu in &node.gpus {
            let is_released = should_release(gpu, occupancy, now) && !forced_reads.contains(&gpu.id);
            if is_released {
                spec.released.push(gpu.index);
            }
            if is_released || occupancy.outages.iter().any(|outage| outage.affects(&gpu.id)) {
                spec.out_of_service.push(gpu.index);
            }
            if spec.mode >= GuardMode::Fence {
                spec.bookings.extend(booking_claims(gpu, occupancy, has_slurm));
                if guard.open_unbooked || has_slurm {
                    spec.jobs.extend(job_claim(gpu, occupancy, site.kill_wait, now));
                }
            }
        }
        spec
    }

    /// Returns how long the daemon and a node wait to hear from each other. It allows for a hung driver,
    /// which holds a node up for five seconds.
    pub fn link_timeout(&self) -> std::time::Duration {
        (self.interval + self.interval + Span::seconds(6)).into()
    }
}

/// Returns whether Rota should leave the GPU closed: it has no job, and it is in maintenance on its own or
/// has a fault that may need a reset.
fn should_release(gpu: &Gpu, occupancy: &Occupancy, now: Time) -> bool {
    let is_in_maintenance = occupancy
        .booking_on(gpu, now)
        .is_some_and(|booking| booking.holder == Holder::Maintenance && !booking.is_full_maintenance());
    let may_need_reset =
        occupancy.outages.iter().any(|outage| outage.affects(&gpu.id) && outage.fault.may_need_reset());
    (is_in_maintenance || may_need_reset) && occupancy.job_on(gpu).is_none()
}

/// Returns who may open the GPU from a login, and when. Nobody may open a GPU that an administrator has
/// suspended.
fn booking_claims(gpu: &Gpu, occupancy: &Occupancy, has_slurm: bool) -> Vec<GpuClaim> {
    if occupancy.outages.iter().any(|outage| outage.suspends(&gpu.id)) {
        let period = Period { from: Time(0), until: Time::NEVER };
        return vec![GpuClaim { gpu: gpu.index, period, members: Vec::new() }];
    }
    let mut claims = Vec::new();
    for booking in occupancy.bookings.iter().filter(|booking| booking.has_gpu(&gpu.id)) {
        // On Slurm a booking is used through jobs, so it opens no GPU to logins.
        let members = if has_slurm { Vec::new() } else { booking.holder.members().into() };
        claims.push(GpuClaim { gpu: gpu.index, period: booking.period, members });
    }
    claims
}

/// Returns the claim of the job that runs on the GPU. It lasts until the job would be killed, and for at
/// least one more minute. Its end is rounded up to a whole minute, so that the spec doesn't change in every
/// round.
fn job_claim(gpu: &Gpu, occupancy: &Occupancy, kill_wait: Span, now: Time) -> Option<GpuClaim> {
    let job = occupancy.job_on(gpu)?;
    let members = if job.has_known_gpus() { vec![UserRef::from(&job.owner)] } else { Vec::new() };
    let until = (job.ends_at()? + kill_wait).max(now + Span::minutes(1)).ceil(Span::minutes(1));
    Some(GpuClaim { gpu: gpu.index, period: Period { from: Time(0), until }, members })
}
