//! Tests swapping with a real job. The daemon swaps nobody's job until this has passed with its driver.

use cli_core::{Status, output};
use model::{ClusterStatus, Failure, Finding, Job, JobView, Kind, OrFail, PauseFailure};
use nix::sys::signal::{SigSet, Signal};
use protocol::{Client, JobAction, SignalTarget};
use slurm_compat::pattern::log_path;

use super::proof::{await_job, test_job};

/// The hidden verb that the test job runs.
pub const VERB: &str = "doctor-swap";
const SUBJECT: &str = "swapping";
/// The line that the test job prints once its data is on the GPU.
const READY: &str = "the data is on the GPU";
/// The signal that tells the test job to check its data.
const CHECK_NOW: Signal = Signal::SIGUSR1;

/// Runs the test job, which fails unless its data on the GPU is intact when it gets its signal.
pub fn run() -> Status {
    // The driver's threads inherit this mask, so none of them takes the signal.
    let signals = SigSet::from(CHECK_NOW);
    signals.thread_block().or_cannot(|| "block a signal")?;
    let wait = || {
        output::line(READY);
        let _ = signals.wait();
    };
    linux::gpus::swap::hold_test_data(wait).map(|()| 0).map_err(|cause| Failure::new(Kind::System, cause))
}

pub(super) fn finding(cluster: &ClusterStatus) -> Finding {
    match test(cluster) {
        Ok(job) => Finding::ok(
            SUBJECT,
            format!("job {} was swapped out of the GPU and back in, and its data was unchanged", job.id),
        ),
        Err(failure) if matches!(failure.kind, Kind::Busy | Kind::Denied) => Finding::note(
            SUBJECT,
            format!("swapping was not tested: {}", failure.message),
            "run `sudo rota doctor` when a whole NVIDIA GPU is free",
        ),
        Err(failure) => Finding::problem(
            SUBJECT,
            format!("swapping does not work here, so no job will be swapped out: {}", failure.message),
            "swapping requires NVIDIA driver 570 or later; if you cannot install that driver, remove `swap` \
             under [express]",
        ),
    }
}

/// Has a test job swapped out and back, and returns the job if it has then found its data intact.
fn test(cluster: &ClusterStatus) -> Result<Job, Failure> {
    let mut client = Client::connect()?;
    let id = client.submit(test_job(&cluster.site.name, 1, [VERB.into()])?)?.view.job.id;
    let act = |client: &mut Client, action| match client.control(vec![id.into()], action)?.pop() {
        Some((_, failure)) => Err(failure),
        None => Ok(()),
    };
    await_job(&mut client, id, |_, job| job.is_running() && log_of(job).contains(READY))?;
    // The daemon refuses until it has seen the job's process on the GPU.
    let mut asked = Ok(());
    await_job(&mut client, id, |client, _| {
        asked = act(client, JobAction::TestSwap);
        !asked.as_ref().is_err_and(|failure| failure.kind == Kind::Busy)
    })?;
    await_job(&mut client, id, |_, job| job.pause().is_none())?;
    // The job may have ended already.
    let _ = act(&mut client, JobAction::Signal(CHECK_NOW as i32, SignalTarget::Batch));
    let view = await_job(&mut client, id, |_, _| false)?;
    let verdict = asked.and_then(|()| judge(&view));
    let _ = std::fs::remove_file(log_path(&view.job, false));
    verdict.map(|()| view.job)
}

fn log_of(job: &Job) -> String {
    std::fs::read_to_string(log_path(job, false)).unwrap_or_default()
}

fn judge(view: &JobView) -> Result<(), Failure> {
    let job = &view.job;
    let cause = match job.run().and_then(|run| run.pauses.last()).map(|pause| &pause.failure) {
        Some(None) if job.has_completed() => return Ok(()),
        Some(Some(PauseFailure::NotPaused(cause) | PauseFailure::NotRestored(cause))) => cause.clone(),
        _ => {
            let error = log_of(job).lines().find_map(|line| Some(line.split_once("error: ")?.1.to_owned()));
            error.unwrap_or_else(|| views::words::sentence(view, &output::clock()))
        }
    };
    Err(Failure::new(Kind::System, cause))
}
