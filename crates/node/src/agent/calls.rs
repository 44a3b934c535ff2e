//! How a node answers the daemon's calls.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use launcher::has_ended;
use link::Link;
use linux::program::Program;
use linux::threads::{lock, spawn, spawn_for_request};
use linux::user::Identity;
use model::{Failure, Job, Kind, OrFail};
use protocol::supervisor::{Message, Report};
use protocol::{LogFile, MessageStream};
use provision::machine::{LocalNames, MachineSpec, ProvisionMode};
use supervisor::Worker;

use super::{AgentState, MEMBERSHIP, Membership, check_owner};
use crate::messages::NodeCall;

impl AgentState {
    /// Answers calls until the link closes.
    pub(super) fn answer_all(self: Arc<Self>, link: &Link) {
        while let Some(stream) = link.accept() {
            let agent = self.clone();
            // Specs are handled in order on this thread, so that an older spec can't overwrite a newer one.
            let outcome = match MessageStream::receive_unbuffered(&stream) {
                Ok(spec @ NodeCall::Enforce(_)) => {
                    agent.answer(spec, stream).map_err(|error| error.to_string())
                }
                Ok(call) => spawn_for_request("call", move || drop(agent.answer(call, stream)))
                    .map_err(|failure| failure.message),
                Err(error) => Err(error.to_string()),
            };
            if let Err(error) = outcome {
                tracing::debug!("cannot answer a request from the daemon: {error}");
            }
        }
    }

    fn answer(self: &Arc<Self>, call: NodeCall, stream: UnixStream) -> io::Result<()> {
        let mut wire = MessageStream::new(stream);
        match call {
            NodeCall::Enforce(spec) => wire.send(&self.enforce(Some(spec)).view),
            NodeCall::EndProcess { process, kill } => {
                if kill {
                    process.kill()
                } else {
                    process.terminate()
                }
                Ok(())
            }
            NodeCall::Launch(launch) => {
                let (job, program, process) = *launch;
                wire.send(&check_owner(&job.owner).and_then(|()| self.launch(job, program, process)))
            }
            NodeCall::Queue(call) => self.answer_queue_call(call, wire),
            NodeCall::ReadFile(owner, path) => {
                match check_owner(&owner).and_then(|()| Worker::open_as(Identity::of(&owner)?, &path)) {
                    Ok(file) => {
                        wire.send(&Ok::<(), Failure>(()))?;
                        LogFile::from(file).serve(&mut wire)
                    }
                    Err(failure) => wire.send(&Err::<(), _>(failure)),
                }
            }
            NodeCall::IdentifyFolder(user, path) => {
                wire.send(&check_owner(&user).and_then(|()| launcher::identify_folder(&user, path)))
            }
            NodeCall::Follow(job) => self.follow(&job, wire),
            NodeCall::Forget(job) => {
                self.runtime().map_err(io::Error::other)?.folder(&job).remove();
                Ok(())
            }
            NodeCall::AppTunnel(job) => {
                self.tunnel_to_app(&job, wire.into_stream()).map_err(io::Error::other)
            }
            NodeCall::Port(number) => wire.send(&self.forward_port(number)),
            NodeCall::SetUp(setup, applies) => {
                wire.send(&if applies { setup.apply() } else { setup.changes() })
            }
            NodeCall::Provision(spec, mode) => wire.send(&self.provision(&spec, mode)),
            NodeCall::LoginPolicy(policy) => self
                .provisioner
                .write_login_policy(&self.membership.name, || *policy)
                .map_err(io::Error::other),
            NodeCall::Names => wire.send(&LocalNames::read()),
            NodeCall::FolderOwners(folders) => wire.send(&provision::machine::owners_of_entries(&folders)),
            NodeCall::Retire => {
                let outcome = self.retire();
                tracing::info!(
                    "this machine was retired, so Rota no longer blocks SSH sessions from using its GPUs"
                );
                // The daemon closes the link once it has the answer, so this waits until the answer has
                // arrived.
                let _ = wire.send(&outcome).and_then(|()| wire.fill());
                signal_hook::low_level::raise(signal_hook::consts::SIGTERM)
            }
        }
    }

    /// Lifts the fence, forgets the daemon, and stops restricting who may log in. Every step is tried, even
    /// if an earlier one fails.
    fn retire(&self) -> Result<(), Failure> {
        let as_result = |problem: Option<String>| match problem {
            Some(message) => Err(Failure::new(Kind::System, message)),
            None => Ok(()),
        };
        self.is_retired.store(true, std::sync::atomic::Ordering::SeqCst);
        let fence_lifted = as_result(self.enforce(None).view.shortfalls.pop());
        let forgotten = lock(&self.store)
            .save_setting(MEMBERSHIP, &None::<Membership>)
            .map_err(store::StoreError::failure);
        let mark = self.state_dir.retired_mark();
        let marked = std::fs::write(&mark, "").or_cannot(|| format!("create {}", mark.display()));
        let logins_opened = provision::slurm::remove_pam_adoption();
        let nobody = MachineSpec {
            manages_sshd: self.provisioner.is_used_by_sshd().then_some(false),
            ..MachineSpec::default()
        };
        let users_released = as_result(self.provision(&nobody, ProvisionMode::Incremental).problems.pop());
        forgotten.and(marked).and(fence_lifted).and(logins_opened).and(users_released)
    }

    /// Writes the login policy, and then makes this machine's users agree with the spec.
    fn provision(&self, spec: &MachineSpec, mode: ProvisionMode) -> provision::machine::Report {
        let name = &self.membership.name;
        let policy_written = (mode != ProvisionMode::DryRun)
            .then(|| self.provisioner.write_login_policy(name, || spec.login_policy.clone()));
        let mut report = self.provisioner.run(spec, name, mode, &mut drop);
        report
            .problems
            .extend(policy_written.and_then(Result::err).map(|failure| failure.at(name).to_string()));
        report
    }

    /// Starts a supervisor that runs the job.
    pub(super) fn launch(
        &self,
        job: Job,
        program: model::Program,
        process: model::InheritedContext,
    ) -> Result<(), Failure> {
        let runtime = self.runtime()?;
        let settings = self.settings();
        let owner = launcher::look_up_identity(&job.owner)?;
        let scratch = lock(&self.fence).spec.scratch.clone();
        let sandbox = launcher::create_sandbox(runtime, &settings, &job, program.script.as_ref())?;
        let launch_spec =
            launcher::launch_spec(runtime, &settings, scratch.as_deref(), job, owner, program, process);
        let mut worker = Worker::start(&runtime.cgroups.supervisors)?;
        worker.send_spec(&launch_spec).and_then(|()| worker.start_job(&sandbox))?;
        sandbox.mark_handed_over();
        // The daemon follows the supervisor through its socket. Dropping the handle waits for the supervisor
        // to end.
        spawn("job", move || drop(worker))
    }

    /// Connects the daemon to the job's supervisor. If the supervisor is gone, it sends that supervisor's
    /// last reports.
    fn follow(&self, job: &Job, mut daemon: MessageStream) -> io::Result<()> {
        let runtime = self.runtime().map_err(io::Error::other)?;
        match protocol::socket::connect(&runtime.folder(job).socket()) {
            Ok(supervisor) => link::join(daemon.into_stream(), supervisor, || ()),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                daemon.send(&Message::Reports(self.last_reports(job).map_err(io::Error::other)?))?;
                // The stream stays open until the daemon closes it.
                loop {
                    daemon.fill()?;
                }
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the reports from the journal of a supervisor that is gone. If they lack the job's end, it
    /// cleans up after the job, and adds that end.
    pub(super) fn last_reports(&self, job: &Job) -> Result<Vec<Report>, Failure> {
        let runtime = self.runtime()?;
        let mut reports = runtime.folder(job).reports().unwrap_or_default();
        if !has_ended(&reports) {
            reports.push(runtime.clean_up_lost_job(job, &self.settings()));
        }
        Ok(reports)
    }

    /// Runs the command at the end of the tunnel to an app as the job's owner, with `stream` as its input and
    /// output.
    fn tunnel_to_app(&self, job: &Job, stream: UnixStream) -> Result<(), Failure> {
        check_owner(&job.owner)?;
        let arguments = crate::messages::tunnel_arguments(job, &self.state_dir.jobs());
        Program::new("/proc/self/exe".as_ref(), arguments).spawn_on_stream(Identity::of(&job.owner)?, stream)
    }
}
