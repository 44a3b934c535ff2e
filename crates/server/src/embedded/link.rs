//! A thread for each running job, which launches or adopts its supervisor and relays its reports.

use std::io::ErrorKind;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use api::Wire;
use api::supervisor::{Command, Report};
use host::helper::Helper;
use host::supervisor::JobFolder;
use model::{Failure, Job};

use super::Shared;
use super::start::Launch;
use crate::ground::{self, Mailbox, RETRY_AFTER, has_ended};

const RECONNECT_AFTER: Duration = Duration::from_millis(20);

pub(super) struct JobLink {
    pub shared: Arc<Shared>,
    pub job: Job,
    pub mailbox: Arc<Mailbox>,
}

impl JobLink {
    /// Returns once the job's end is in the store, and that of each job which took over its supervisor.
    /// Without `launch`, the job was started earlier.
    pub fn run(self, launch: Option<Launch>) {
        let Some(launch) = launch else { return self.adopt(true) };
        let (mut shift, mut last, mut done) = (Some((self, launch)), None, None);
        while let Some((link, launch)) = shift.take() {
            let launched = link.launch(launch, last.take());
            link.shared.crew.restock();
            done.take().iter().for_each(JobFolder::remove);
            let mut helper = match launched {
                None => return,
                Some(Ok(helper)) => helper,
                Some(Err(failure)) => {
                    tracing::warn!("job {} could not start: {failure}", link.job.label());
                    return link.deliver(&[ground::could_not_start(&failure)]);
                }
            };
            let ended = link.mailbox.relay(&mut helper.wire, |reports| match has_ended(reports) {
                true => shift = link.shared.crew.relieve(link.job.owner.uid, || link.deliver(reports)),
                false => link.deliver(reports),
            });
            if !ended {
                return link.adopt(false);
            }
            // Its folder goes once the next job is on its way.
            (last, done) = (Some(helper), Some(link.folder()));
        }
        done.iter().for_each(JobFolder::remove);
    }

    /// Follows the job through its own socket. `is_inherited` is whether an earlier daemon started it.
    fn adopt(&self, is_inherited: bool) {
        let mut ended = false;
        while !ended {
            match api::socket::connect(&self.folder().socket()).map(Wire::new) {
                Ok(mut wire) => {
                    ended = wire.send(&Command::Follow).is_ok()
                        && self.mailbox.relay(&mut wire, |reports| self.deliver(reports));
                    let _ = wire.stream().shutdown(std::net::Shutdown::Both);
                    sleep(RECONNECT_AFTER);
                }
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                    return self.bury(is_inherited);
                }
                Err(error) => {
                    tracing::warn!("cannot reach the supervisor of job {}: {error}", self.job.label());
                    sleep(RETRY_AFTER);
                }
            }
        }
        self.folder().remove();
    }

    fn folder(&self) -> JobFolder {
        self.shared.machine.folder(&self.job)
    }

    /// `None` if the start was not committed after all.
    fn launch(
        &self,
        Launch { settings, program, process, word }: Launch,
        last: Option<Helper>,
    ) -> Option<Result<Helper, Failure>> {
        let scratch = settings.site.storage.scratch();
        let order =
            ground::order(&self.shared.machine, (&settings, scratch), self.job.clone(), program, process);
        let brief = |last| {
            let order = order.as_ref().map_err(Failure::clone)?;
            let mut helper = self.shared.crew.supervisor(last)?;
            helper.brief(order).map(|()| helper)
        };
        let briefed = brief(last);
        Some(word.wait()?.and_then(|berth| {
            let begin = |mut helper: Helper| helper.begin(&berth).map(|()| helper);
            // One that died before it had the berth has begun nothing.
            briefed.and_then(begin).or_else(|_| brief(None).and_then(begin)).inspect(|_| berth.taken())
        }))
    }

    /// A job's end must not be lost, so this outwaits a full disk.
    fn deliver(&self, reports: &[Report]) {
        while self.shared.hear(&self.job, reports).is_err() {
            sleep(RETRY_AFTER);
        }
    }

    /// Settles a job whose supervisor is gone.
    fn bury(&self, is_inherited: bool) {
        let folder = self.folder();
        let journal = folder.reports();
        if journal.is_none() && is_inherited && !ground::was_rebooted(&self.job) {
            folder.remove();
            while self.shared.change(|core| core.unstart(self.job.id)).is_err() {
                sleep(RETRY_AFTER);
            }
            return;
        }
        let reports = journal.unwrap_or_default();
        self.deliver(&reports);
        if !has_ended(&reports) {
            self.deliver(&[self.shared.machine.bury(&self.job)]);
        }
        folder.remove();
    }
}
