//! Answers the requests that commands on this machine send to the node itself.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use launcher::{ConnectOutcome, SupervisorConnection};
use linux::machine;
use linux::threads::{lock, spawn, spawn_for_request};
use model::{
    Account, Allocation, Backend, Event, Failure, GpuRef, GpuRequirement, Job, JobId, Kind, Memory,
    MemoryRequest, ResolvedResources, Run, Span, Submission, TimeRequest, Uid, UnixUser,
};
use protocol::MessageStream;
use protocol::node::{NodeHealth, NodeRequest, NodeStatus};
use protocol::supervisor::Report;

use super::AgentState;
use super::proxy::ACCEPT_RETRY_DELAY;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The id of a test job, which is in nobody's records.
const TEST_JOB: JobId = JobId(0);

impl AgentState {
    pub(super) fn serve_own_socket(self: &Arc<Self>, listener: UnixListener) -> Result<(), Failure> {
        let agent = self.clone();
        spawn("own socket", move || {
            for stream in listener.incoming() {
                let Ok(stream) = stream else {
                    std::thread::sleep(ACCEPT_RETRY_DELAY);
                    continue;
                };
                let agent = agent.clone();
                let _ = spawn_for_request("request", move || drop(agent.answer_request(stream)));
            }
        })
    }

    fn answer_request(&self, stream: UnixStream) -> io::Result<()> {
        let peer = protocol::socket::peer(&stream)?;
        stream.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        let mut wire = MessageStream::new(stream);
        match wire.receive()? {
            NodeRequest::Status => wire.send(&Ok::<_, Failure>(NodeStatus {
                name: self.membership.name.clone(),
                server: self.membership.token.address.clone(),
                server_key: self.membership.token.server.into(),
                problem: lock(&self.link_problem).clone(),
            })),
            NodeRequest::Health => {
                let settings = self.settings();
                let report =
                    launcher::check_machine(&settings, &self.source, "rota-node", peer.uid == Uid::ROOT);
                wire.send(&Ok::<_, Failure>(NodeHealth { node: settings.site.node.clone(), report }))
            }
            NodeRequest::RunTestJob(_) if peer.uid != Uid::ROOT => wire.send(&Err::<Job, _>(
                Failure::new(Kind::Denied, "on a node, only root can run a test job")
                    .hint("run the command with sudo"),
            )),
            NodeRequest::RunTestJob(submission) => {
                let root = linux::user::person(peer.uid, peer.gid);
                wire.send(&root.and_then(|root| self.run_test_job(root, *submission)))
            }
        }
    }

    /// Runs a job outside any booking, and returns it once it has ended.
    fn run_test_job(&self, root: UnixUser, submission: Submission) -> Result<Job, Failure> {
        let mut test_jobs_started = lock(&self.test_jobs_started);
        // A supervisor removes its job's cgroup after it has reported the ending. The attempt's number is
        // part of the cgroup's name, so it keeps the next test job out of that cgroup.
        let mut job = Job { restarts: *test_jobs_started, ..self.start_record(root, &submission)? };
        *test_jobs_started += 1;
        let runtime = self.runtime()?;
        runtime.folder(&job).remove();
        self.launch(job.clone(), submission.program, submission.process)?;

        let socket = runtime.folder(&job).socket();
        let dial = || match protocol::socket::connect(&socket) {
            Ok(stream) => ConnectOutcome::Connected(MessageStream::new(stream)),
            Err(_) => ConnectOutcome::Gone,
        };
        let mut last_report = None;
        if !SupervisorConnection::default()
            .follow(ACCEPT_RETRY_DELAY, dial, |reports| last_report = reports.last().cloned())
        {
            last_report = self.last_reports(&job)?.pop();
        }
        runtime.folder(&job).remove();
        match last_report {
            Some(Report::Ended { ending, .. }) => job.apply(Event::Ended(ending)),
            Some(Report::NotStarted(problem)) => return Err(Failure::new(Kind::System, problem.cause)),
            _ => {
                return Err(Failure::new(
                    Kind::System,
                    "Rota's process that ran the test job did not report how the job ended",
                )
                .hint("look for the cause in the log of `rota node` on this machine"));
            }
        }
        Ok(job)
    }

    /// Returns the record of a test job that has just started, on GPUs that nobody has booked.
    fn start_record(&self, root: UnixUser, submission: &Submission) -> Result<Job, Failure> {
        let settings = self.settings();
        let node = &settings.site.node;
        let request = &submission.spec.request;
        if lock(&self.fence).spec.has_slurm {
            return Err(Failure::new(
                Kind::Unsupported,
                "Rota can't run its test job here, because Slurm runs the jobs on this machine",
            )
            .hint("to test this machine, submit a job to it through Slurm"));
        }
        let count: u32 = request.gpus.iter().map(|gpus| gpus.count).sum();
        let unbooked = node.gpus.iter().filter(|gpu| !self.queue.is_booked(gpu));
        let gpus: Vec<GpuRef> = unbooked.take(count as usize).map(GpuRef::from).collect();
        if gpus.len() < count as usize {
            return Err(Failure::new(
                Kind::Busy,
                "a test job with a GPU could not start, because every GPU here is booked",
            )
            .hint("try again when a booking has ended"));
        }
        let time_limit =
            if let Some(TimeRequest::Limit(limit)) = request.time { limit } else { Span::minutes(1) };
        let resources = ResolvedResources {
            account: Account::FALLBACK.into(),
            tasks: 1,
            cpus: 1,
            memory: if let Some(MemoryRequest::Total(memory)) = request.memory {
                memory
            } else {
                Memory::gib(1)
            },
            gpus: Vec::from_iter((count > 0).then(|| GpuRequirement {
                count,
                kinds: Vec::new(),
                min_memory: None,
            })),
            time_limit,
            ..ResolvedResources::default()
        };
        let cores = node.cores.first().map(|core| core.id).into_iter().collect();
        let run = Run {
            started_at: machine::now(),
            allocation: Allocation { node: node.name.clone(), gpus, cores, ..Allocation::default() },
            boot_id: machine::boot_id(),
            stopping: None,
            full_limit: None,
            pauses: Vec::new(),
        };
        let waiting = Job::new(TEST_JOB, root, run.started_at, submission.spec.clone(), resources);
        let mut job = Job { backend: Backend::Direct, ..waiting };
        job.apply(Event::Started(run, time_limit));
        Ok(job)
    }
}
