//! Requests that have a notice sent.

use model::text::printable;
use model::{JobId, Notice, Topic};
use protocol::Reply;

use super::jobs::no_such_job;
use crate::requests::connection::{Connection, RequestError};

const MAX_HEADER_CHARACTERS: usize = 320;
const MAX_RECIPIENTS: usize = 5;

impl Connection<'_> {
    /// Sends a mail that Slurm has written about a job. `to` holds the addresses, separated by commas.
    pub fn mail_from_slurm(&self, id: JobId, to: &str, subject: &str) -> Result<Reply, RequestError> {
        let context = &self.service.context;
        let job = self.service.history.jobs(&[id])?.pop().ok_or_else(|| no_such_job(id))?;
        let clean = |text: &str| printable(text).chars().take(MAX_HEADER_CHARACTERS).collect::<String>();
        let body =
            format!("Folder: {}\nTo see the output, run: rota logs {}", job.spec.work_dir, job.label());
        let mut notice = Notice::new(context.now(), Topic::Jobs, [(&job.owner).into()], clean(subject), body);
        notice.addresses = to.split(',').take(MAX_RECIPIENTS).map(clean).collect();
        context.post(&notice, None)?;
        Ok(Reply::Done)
    }

    /// Tells a job's owner that the job did not handle its warning signal.
    pub fn report_unhandled_signal(&self, id: JobId) -> Result<Reply, RequestError> {
        let context = &self.service.context;
        let (notice, once) = engine::unhandled_signal(&self.inspectable_job(id)?, context.now());
        context.post(&notice, once)?;
        Ok(Reply::Done)
    }

    /// Sends a test notice to the caller and to the administrators.
    pub fn send_test_notice(&self) -> Result<Reply, RequestError> {
        let context = &self.service.context;
        let user = self.user()?;
        let body = format!("{} asked for this notice, to check that notices arrive.", user.name);
        let notice = Notice::new(context.now(), Topic::Test, [user], "A test notice".into(), body);
        context.post(&notice.and_administrators(), None)?;
        Ok(Reply::Done)
    }
}
