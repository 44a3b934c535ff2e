//! Carrying out the commands that the daemon and the job's owner send to a supervisor.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use model::{Failure, JobMode, Kind, Outcome, StepId, StopReason};
use protocol::SignalTarget;
use protocol::supervisor::{Command, Message};

use super::peers::{Peer, PeerId};
use super::{QueuedSignal, Supervisor, waiting_steps};
use linux::processes;

/// The most reports in one message. A job may have had thousands of steps.
const MAX_REPORTS_PER_MESSAGE: usize = 500;
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_WAITING_SIGNALS: usize = 64;

impl Supervisor {
    /// Carries out a peer's command, and sends any refusal back to the peer.
    pub(super) fn carry_out(&mut self, id: PeerId, command: Command) {
        if let Err(failure) = self.handle_command(id, command) {
            self.peers.queue(Some(id), &Message::Refused(failure));
        }
    }

    /// Checks that the peer may send the command, and carries it out.
    fn handle_command(&mut self, id: PeerId, command: Command) -> Result<(), Failure> {
        let Some(peer) = self.peers.all.get_mut(&id) else { return Ok(()) };
        let allowed = match command {
            Command::Follow
            | Command::Stop(_)
            | Command::SetLimit(_)
            | Command::EndStored
            | Command::Pause(_)
            | Command::Resume(_) => peer.credentials.uid == protocol::socket::own_uid(),
            // Even root may not send these, because the owner could then read root's environment.
            Command::Own | Command::Claim(_) | Command::Launch(_) | Command::Saved => {
                peer.credentials.uid == self.owner.uid
            }
            Command::Release(_) => peer.owns_job,
            Command::Signal(..) | Command::StopStep(_) | Command::Describe | Command::Measure => true,
        };
        if !allowed {
            return Err(Failure::new(
                Kind::Denied,
                format!("job {} belongs to {}", self.description.job.id, self.owner.name),
            ));
        }
        let client = Some(id);
        match command {
            Command::Follow => {
                self.peers.subscribe(id);
                for reports in self.journal.reports().chunks(MAX_REPORTS_PER_MESSAGE) {
                    self.peers.queue(client, &Message::Reports(reports.to_vec()));
                }
            }
            Command::Stop(StopReason::Reclaim { by }) => self.end_loan(by),
            Command::Stop(StopReason::Requeue) => self.stop_after_saving(StopReason::Requeue),
            Command::Stop(stop) => self.stop(stop),
            Command::Saved => {
                let requester = peer.credentials.pid;
                self.note_saved(requester);
            }
            Command::SetLimit(limit) => self.description.job.resources.time_limit = limit,
            Command::EndStored => {}
            Command::Pause(order) => self.order_pause(*order),
            Command::Resume(number) => self.order_resume(number),
            // The job's own script may have asked for this step an instant before it was frozen.
            Command::Claim(_) | Command::Launch(_) if self.pauses.is_under_way() => {
                let is_repeated = self.pauses.deferred.iter().any(|(peer, _)| *peer == id);
                self.pauses.deferred.extend((!is_repeated).then_some((id, command)));
            }
            Command::Signal(signal, target) => self.queue_signal(signal, target),
            Command::StopStep(step) => {
                self.stop_steps(Outcome::Cancelled { by: None }, |live| live.record.id == step)
            }
            Command::Describe => {
                self.peers.queue(client, &Message::Description(self.description.clone().into()))
            }
            Command::Measure => {
                self.sample();
                let measured = self.steps.iter_mut().map(|step| {
                    step.read_counters();
                    (step.record.clone(), step.processes().into_iter().collect())
                });
                self.peers.queue(client, &Message::Measured(measured.collect()));
            }
            Command::Own => {
                peer.owns_job = self.description.job.spec.mode == JobMode::Interactive;
                self.client_deadline = None;
                self.peers.queue(client, &Message::Owned);
            }
            Command::Release(None) => self.stop(StopReason::Cancel { by: self.owner.uid }),
            Command::Release(exit) => self.end_job(exit),
            Command::Claim(request) => {
                self.check_step(&request)?;
                let granted = self.grant(&request, id);
                if granted.is_none() {
                    self.waiting_steps.add(id, request);
                }
                self.peers.queue(client, &granted.map_or(Message::Waiting, Message::Granted));
            }
            Command::Launch(spec) => self.launch(client, spec)?,
        }
        Ok(())
    }

    /// Grants or refuses the steps that are waiting for resources, starting with the oldest connection.
    pub(super) fn review_waiting_steps(&mut self) {
        let mut passed_over = BTreeSet::new();
        while let Some((id, request)) = self.waiting_steps.oldest(&passed_over) {
            let answer = match self.check_step(&request) {
                Ok(()) => self.grant(&request, id).map(Message::Granted),
                Err(failure) => Some(Message::Refused(failure)),
            };
            if let Some(answer) = answer {
                self.waiting_steps.remove(id);
                self.peers.queue(Some(id), &answer);
            } else {
                passed_over.insert(waiting_steps::shape(&request));
            }
        }
    }

    /// Stops the steps of a peer that has disconnected, and the whole job if the peer owned it.
    pub(super) fn peer_left(&mut self, id: PeerId, peer: &Peer) {
        self.waiting_steps.remove(id);
        if peer.owns_job {
            self.stop(StopReason::Cancel { by: self.owner.uid });
        }
        self.stop_steps(Outcome::Cancelled { by: None }, |step| step.client == Some(id));
    }

    /// Sends a signal at once to the processes that `target` selects.
    pub(super) fn signal(&self, signal: i32, target: SignalTarget) {
        for step in &self.steps {
            match (target, step.record.id) {
                (SignalTarget::Batch, StepId::Batch) => processes::signal(signal, || step.running_tasks()),
                (SignalTarget::Steps, StepId::Number(_)) | (SignalTarget::Everything, _) => {
                    // An srun would pass the signal on, and its tasks would get it twice.
                    processes::signal(signal, || &step.processes() - &self.clients());
                }
                (SignalTarget::Step(wanted), id) if wanted == id => step.signal(signal),
                _ => {}
            }
        }
    }

    /// Sends a signal, but no sooner than [`SIGNAL_INTERVAL`] after the last one. SIGKILL never waits.
    ///
    /// If two signals arrive at once, a thread other than the main one may take both, and Python then sleeps
    /// through them. Tools made for Slurm rely on its pause between two signals.
    fn queue_signal(&mut self, signal: i32, target: SignalTarget) {
        if signal == libc::SIGKILL || self.signals.len() >= MAX_WAITING_SIGNALS {
            return self.signal(signal, target);
        }
        self.signals.push_back(QueuedSignal { signal, target });
        self.send_due_signal();
    }

    pub(super) fn send_due_signal(&mut self) {
        let is_due = self.next_signal <= Instant::now();
        if let Some(QueuedSignal { signal, target }) = self.signals.pop_front_if(|_| is_due) {
            self.signal(signal, target);
            self.next_signal = Instant::now() + SIGNAL_INTERVAL;
        }
    }
}
