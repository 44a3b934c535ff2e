//! Keeps the kernel's fence and the caps on logins in agreement with a machine's spec.

use std::collections::BTreeSet;
use std::sync::Mutex;

use config::Settings;
use launcher::LocalRuntime;
use linux::guard::GuardScope;
use linux::guard::caps::Caps;
use linux::guard::fence::{self, AccessPeriod, Fence};
use linux::machine;
use linux::threads::lock;
use linux::user::{SubordinateIds, UID_MIN};
use model::text::{count, join};
use model::{Failure, Gpu, GuardMode, GuardView, Kind, Span, Time};
use serde::{Deserialize, Serialize};
use store::{Store, StoreError, StoreResult};

use super::spec::{EnforcementSpec, GpuClaim};

/// The key of the setting that holds [`InstalledControls`].
const INSTALLED_CONTROLS: &str = "guard";
/// The fence's times are on the kernel's clock. If the wall clock moves against that clock by this much, the
/// fence is replaced.
const MAX_CLOCK_DRIFT: Span = Span(200);

/// The cgroups on which Rota has put the fence and the caps. They are stored, so that both can be removed
/// again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct InstalledControls {
    #[serde(rename = "fence")]
    fence: Option<GuardScope>,
    #[serde(rename = "caps")]
    caps: Option<GuardScope>,
}

/// A fence that is in the kernel.
struct RaisedFence {
    fence: Fence,
    /// The wall-clock time at which the kernel's clock was zero, as measured when the fence was raised.
    clock_origin: Time,
}

/// Enforces a spec on this machine, by raising, replacing and removing the fence and the caps.
pub struct FenceReconciler {
    /// What the machine must enforce. A change takes effect at the next [`Self::reconcile`].
    pub spec: EnforcementSpec,
    installed: InstalledControls,
    raised: Option<RaisedFence>,
    /// How often someone else has removed the fence.
    lifts: u32,
    applied_caps: Option<Caps>,
    /// What the last reconciliation could not enforce, and why.
    shortfalls: Vec<String>,
}

impl FenceReconciler {
    pub fn new(store: &Store, spec: EnforcementSpec) -> StoreResult<Self> {
        Ok(Self {
            spec,
            installed: store.setting(INSTALLED_CONTROLS)?.unwrap_or_default(),
            raised: None,
            lifts: 0,
            applied_caps: None,
            shortfalls: Vec::new(),
        })
    }

    /// Describes how the machine is guarded. The description has no readings.
    pub fn view(&self, settings: &Settings) -> GuardView {
        let spec = &self.spec;
        let gpus = settings.site.node.gpus.iter();
        GuardView {
            mode: spec.mode,
            fenced: self.raised.is_some(),
            fence_lifts: self.lifts,
            open_unbooked: spec.open_unbooked,
            open_for_desktop: gpus
                .filter(|gpu| is_open_for_desktop(spec, gpu))
                .map(|gpu| gpu.index)
                .collect(),
            exempt: spec.exempt.iter().map(|member| member.uid).collect(),
            first_person: model::Uid(*UID_MIN),
            scope: settings.guard.scope.subtree().map(|dir| dir.display().to_string()),
            caps: self.applied_caps.map(describe_caps),
            shortfalls: self.shortfalls.clone(),
            ..GuardView::default()
        }
    }

    /// Makes the machine agree with the spec. Whatever fails is logged once, and is listed in [`Self::view`].
    pub fn reconcile(&mut self, settings: &Settings, runtime: Option<&LocalRuntime>, store: &Mutex<Store>) {
        let scope = &settings.guard.scope;
        let wanted = InstalledControls {
            fence: (self.spec.mode >= GuardMode::Fence).then(|| scope.clone()),
            caps: (self.spec.caps != Caps::default()).then(|| scope.clone()),
        };
        let mut failures = Vec::new();
        if let Err(failure) = self.move_controls(wanted, store) {
            failures.push(failure);
        }
        if let Err(failure) = self.raise_fence(&settings.site.node.gpus, runtime) {
            failures.push(failure.at("the fence, which blocks SSH sessions from using GPUs, is not active"));
        }
        if let Err(failure) = self.apply_caps(runtime) {
            failures.push(failure.at("the CPU and memory limits for SSH sessions are not active"));
        }
        if self.spec.has_slurm
            && let Err(failure) = linux::slurm::protect_shared_memory()
        {
            failures.push(failure.at("a job's shared memory can be deleted when its user logs out"));
        }
        let shortfalls: Vec<String> = failures.iter().map(Failure::to_string).collect();
        for shortfall in &shortfalls {
            if !self.shortfalls.contains(shortfall) {
                tracing::warn!("{shortfall}");
            }
        }
        self.shortfalls = shortfalls;
    }

    /// Removes the fence and the caps from cgroups where they are no longer wanted. It then stores where they
    /// will be put, before they are put there.
    fn move_controls(&mut self, wanted: InstalledControls, store: &Mutex<Store>) -> Result<(), Failure> {
        if wanted == self.installed {
            return Ok(());
        }
        if linux::user::is_root() {
            if let Some(old) = &self.installed.fence
                && self.installed.fence != wanted.fence
            {
                // Where no fence could be raised, lifting fails too, and that does no harm.
                if let Err(failure) = fence::detach(old)
                    && self.raised.is_some()
                {
                    return Err(failure);
                }
                self.raised = None;
            }
            if let Some(old) = &self.installed.caps
                && self.installed.caps != wanted.caps
            {
                Caps::default().apply(old)?;
                self.applied_caps = None;
            }
        }
        lock(store).save_setting(INSTALLED_CONTROLS, &wanted).map_err(StoreError::failure)?;
        self.installed = wanted;
        Ok(())
    }

    /// Puts the spec's fence into the kernel, unless it is there already.
    fn raise_fence(&mut self, gpus: &[Gpu], runtime: Option<&LocalRuntime>) -> Result<(), Failure> {
        let Some(scope) = &self.installed.fence else { return Ok(()) };
        if self.spec.has_slurm
            && let Err(failure) = linux::slurm::exempt_from(scope)
        {
            // The fence would keep Slurm's jobs off their own GPUs.
            self.raised = None;
            fence::detach(scope)?;
            return Err(failure);
        }
        let wanted = build_fence(&self.spec, gpus, machine::now());
        let clock_origin = fence::boot_clock_origin();
        if let Some(raised) = &self.raised {
            let drift = clock_origin.since(raised.clock_origin).max(raised.clock_origin.since(clock_origin));
            if !fence::is_attached(scope) {
                self.lifts += 1;
            } else if raised.fence == wanted && drift < MAX_CLOCK_DRIFT {
                return Ok(());
            }
        }
        let was_raised = self.raised.take().is_some();
        if !was_raised && let Some(runtime) = runtime {
            runtime.cgroups.exempt_from_fence()?;
        }
        wanted.attach(scope)?;
        self.raised = Some(RaisedFence { fence: wanted, clock_origin });
        Ok(())
    }

    /// Applies the spec's caps, unless they are in force already. It refuses if they would limit jobs too.
    fn apply_caps(&mut self, runtime: Option<&LocalRuntime>) -> Result<(), Failure> {
        let caps = self.spec.caps;
        let Some(scope) = &self.installed.caps else { return Ok(()) };
        if self.applied_caps == Some(caps) {
            return Ok(());
        }
        if !linux::user::is_root() {
            return Err(Failure::new(
                Kind::Denied,
                "the Rota daemon does not run as root, and only root can limit the CPUs and memory of SSH \
                 sessions",
            ));
        }
        let contains_jobs = scope.subtree().is_some_and(|dir| {
            runtime.is_some_and(|runtime| runtime.cgroups.is_under(dir))
                || (self.spec.has_slurm && linux::slurm::is_under(dir))
        });
        if contains_jobs {
            return Err(Failure::new(
                Kind::Unsupported,
                "cannot limit the CPUs and memory of SSH sessions: their cgroup (`cgroup` in the [guard] \
                 section of the configuration) also contains jobs, so the limits would apply to jobs too",
            )
            .hint(
                "run the Rota daemon (and slurmd, if you use Slurm) outside that cgroup, so that the jobs \
                that they start are also outside it",
            ));
        }
        caps.apply(scope)?;
        self.applied_caps = Some(caps);
        Ok(())
    }
}

fn describe_caps(caps: Caps) -> String {
    let cpus = caps.cpus.map(|cpus| count(cpus, "CPU"));
    let memory = caps.memory.map(|memory| memory.to_string());
    join(cpus.into_iter().chain(memory), " and ")
}

/// Returns whether the GPU is left out of the fence because it drives a monitor. A compositor runs as whoever
/// sits at the screen, and opens the GPU within a moment of their login.
fn is_open_for_desktop(spec: &EnforcementSpec, gpu: &Gpu) -> bool {
    gpu.hardware.has_display && !spec.fence_displays
}

/// Works out which user ids may open each GPU device, from `now` on.
fn build_fence(spec: &EnforcementSpec, gpus: &[Gpu], now: Time) -> Fence {
    let subordinates = SubordinateIds::read();
    let ids = |members: &[model::UserRef]| {
        members.iter().flat_map(|member| fence::ids_of(member, &subordinates)).collect::<Vec<_>>()
    };
    // With cgroup v1, a login that Slurm adopts into a job stays behind the fence, so the job's owner is let
    // in.
    let admits_job_owners = spec.has_slurm && !linux::slurm::is_unified();
    let allowed_ids = |booking: Option<&GpuClaim>, job: Option<&GpuClaim>| match (booking, job) {
        (_, Some(job)) if admits_job_owners => ids(&job.members),
        (Some(booking), _) => ids(&booking.members),
        (None, None) if spec.open_unbooked => vec![0..=u32::MAX],
        (None, _) => Vec::new(),
    };
    let schedule_of = |device| {
        // MIG slices share their parent's device, which is open to whoever may use any of the slices.
        let indexes: Vec<u32> =
            gpus.iter().filter(|gpu| gpu.devices.contains(&device)).map(|gpu| gpu.index).collect();
        let bookings: Vec<_> = spec.bookings.iter().filter(|claim| indexes.contains(&claim.gpu)).collect();
        let jobs: Vec<_> = spec.jobs.iter().filter(|claim| indexes.contains(&claim.gpu)).collect();
        let edges = bookings.iter().chain(&jobs).flat_map(|claim| [claim.period.from, claim.period.until]);
        let ends: BTreeSet<Time> = edges.chain([Time::NEVER]).filter(|at| *at > now).collect();
        let stretch_ending_at = |until: Time| {
            let last_moment = until - Span(1);
            let uids = indexes.iter().flat_map(|&gpu| {
                allowed_ids(claim_at(&bookings, gpu, last_moment), claim_at(&jobs, gpu, last_moment))
            });
            AccessPeriod { until, uids: uids.collect() }
        };
        (device, ends.into_iter().map(stretch_ending_at).collect())
    };
    let fenced = gpus.iter().filter(|gpu| !is_open_for_desktop(spec, gpu));
    let devices: BTreeSet<_> = fenced.flat_map(|gpu| gpu.devices.iter().copied()).collect();
    let exempt = fence::ids_of_services().into_iter().chain(ids(&spec.exempt)).collect();
    Fence { exempt, devices: devices.into_iter().map(schedule_of).collect() }
}

fn claim_at<'a>(claims: &[&'a GpuClaim], gpu: u32, at: Time) -> Option<&'a GpuClaim> {
    claims.iter().copied().find(|claim| claim.gpu == gpu && claim.period.contains(at))
}

/// Removes the fence, and with `with_caps` also the caps. It needs no daemon. Returns whether there was a
/// fence.
pub fn lift_fence(scope: &GuardScope, with_caps: bool) -> Result<bool, Failure> {
    if !linux::user::is_root() {
        return Err(Failure::new(
            Kind::Denied,
            "only root can remove the fence (the restriction on using GPUs from SSH sessions)",
        )
        .hint("run the command with sudo"));
    }
    let was_up = fence::detach(scope)?;
    if with_caps {
        Caps::default().apply(scope)?;
    }
    Ok(was_up)
}
