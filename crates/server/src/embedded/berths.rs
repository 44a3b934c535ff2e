//! The thread that makes a job's berth while its start is being committed, which takes about as long.
//!
//! If the commit fails, the berth is dropped and so cleared away. The next start may have the same name,
//! and there being one thread keeps the two in order.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

use host::supervisor::Berth;
use model::{Failure, Job, OrFail};

use super::crew::Crew;
use crate::config::Settings;
use crate::ground::{self, Ground};
use crate::sync::spawn;

type Made = Result<Berth, Failure>;

pub(super) struct Berths(Sender<(Arc<Settings>, Job, SyncSender<Made>)>);

/// A berth that has been begun.
pub(super) struct Coming(Receiver<Made>);

impl Berths {
    pub fn start(machine: Arc<Ground>, crew: Arc<Crew>) -> Result<Self, Failure> {
        let (sender, wanted) = channel();
        let berths = Self(sender);
        let work = move || {
            for (settings, job, answer) in wanted {
                let _ = answer.send(ground::berth(&machine, &settings, &job, crew.folder()));
            }
        };
        spawn("berths", work).map(|()| berths)
    }

    pub fn begin(&self, settings: Arc<Settings>, job: Job) -> Coming {
        let (answer, made) = sync_channel(1);
        let _ = self.0.send((settings, job, answer));
        Coming(made)
    }
}

impl Coming {
    pub fn wait(self) -> Made {
        self.0.recv().or_cannot(|| "make the job's folder and cgroups")?
    }
}
