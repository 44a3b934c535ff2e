//! Browsing, editing, uploading and downloading. Only a process of the visitor's own touches the files, never
//! the portal.
//!
//! These tasks' failures keep their kinds, so that a missing file gives 404 and a forbidden file gives 403.

use std::io::{self, Read, Write};
use std::time::Duration;

use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use http_body_util::channel::{Channel, Sender};
use model::{Failure, JobRef, Kind};
use protocol::LogStream;
use tokio::runtime::Handle;
use views::json::{Done, DownloadLink, FileText, Folder, SavedText};
use views::request::{
    ListFolder, MakeFolder, MoveFile, PrepareDownload, ReadFile, ReadText, RemoveFile, Upload, WriteText,
};
use views::task::{ExportTasks, WriteFile};

use super::jobs::which_log;
use crate::context::{RequestContext, TASK_TIMEOUT, UploadBody};
use crate::fields::require;
use crate::response::{Download, Json, JsonResult};
use crate::state::DownloadTarget;

/// The time allowed for work on many files, such as copying or deleting a folder.
pub(super) const TREE_TIMEOUT: Duration = Duration::from_secs(3600);
/// The longest time for which a transfer may make no progress.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The most bytes in the path or the job of a download's ticket, which bounds the memory that tickets take.
const MAX_TICKET_FIELD: usize = 4096;

pub(crate) fn list_folder(context: &mut RequestContext, request: ListFolder) -> JsonResult<Folder> {
    context.start_task(request)?.finish(TASK_TIMEOUT)?.map(Json)
}

pub(crate) fn make_folder(context: &mut RequestContext, request: MakeFolder) -> JsonResult<Done> {
    context.start_task(request)?.finish(TASK_TIMEOUT)?.map(Json)
}

pub(crate) fn move_file(context: &mut RequestContext, request: MoveFile) -> JsonResult<Done> {
    context.start_task(request)?.finish(TREE_TIMEOUT)?.map(Json)
}

pub(crate) fn remove(context: &mut RequestContext, request: RemoveFile) -> JsonResult<Done> {
    context.start_task(request)?.finish(TREE_TIMEOUT)?.map(Json)
}

pub(crate) fn read_text(context: &mut RequestContext, request: ReadText) -> JsonResult<FileText> {
    context.start_task(request)?.finish(TASK_TIMEOUT)?.map(Json)
}

pub(crate) fn write_text(context: &mut RequestContext, request: WriteText) -> JsonResult<SavedText> {
    context.start_task(request)?.finish(TASK_TIMEOUT)?.map(Json)
}

/// Saves the request's body as a file. The file appears only once all of the body has arrived.
pub(crate) fn upload(context: &mut RequestContext, request: Upload) -> JsonResult<Done> {
    let UploadBody { mut body, length } = context
        .upload
        .take()
        .ok_or_else(|| Failure::new(Kind::Input, "an upload needs a Content-Length header"))?;
    let max_size = context.portal.setup.max_upload;
    if length > max_size.bytes() {
        return Err(Failure::new(Kind::Input, format!("the file is larger than the limit of {max_size}"))
            .hint("copy it with rsync or scp"));
    }
    let mut task = context.start_task(WriteFile { upload: request, size: length })?;
    // If the body or the task stops early, the task's result says what went wrong.
    while let Ok(Some(Ok(frame))) =
        Handle::current().block_on(async { tokio::time::timeout(STALL_TIMEOUT, body.frame()).await })
    {
        if let Some(data) = frame.data_ref()
            && task.write_all(data).is_err()
        {
            break;
        }
    }
    task.finish(STALL_TIMEOUT)?.map(Json)
}

pub(crate) fn download(context: &mut RequestContext, request: ReadFile) -> Result<Download, Failure> {
    let name = request.path.rsplit('/').next().unwrap_or_default().to_owned();
    let mut task = context.start_task(request)?;
    task.read_result::<Done>()?;
    Ok(Download { name, body: stream(task, |task| task.has_succeeded(TASK_TIMEOUT)) })
}

fn download_log(context: &mut RequestContext, job: &JobRef, log: LogStream) -> Result<Download, Failure> {
    let job = context.job_record(job)?.job;
    let file = context.open_log(job.id, log)?;
    Ok(Download { name: format!("job-{}.log", job.label()), body: stream(file, |_| true) })
}

/// Returns a body that streams all of `source`.
///
/// At the end, `is_complete` says whether the source really gave everything. If it did not, the response
/// breaks off, so that no browser takes a part of a file for the whole.
fn stream<R: Read + Send + 'static>(mut source: R, is_complete: fn(R) -> bool) -> Body {
    let (mut sender, body) = Channel::<Bytes, io::Error>::new(4);
    tokio::task::spawn_blocking(move || {
        if send_all(&mut source, &mut sender).is_err() || !is_complete(source) {
            sender.abort(io::ErrorKind::UnexpectedEof.into());
        }
    });
    Body::new(body)
}

fn send_all(source: &mut impl Read, sender: &mut Sender<Bytes, io::Error>) -> io::Result<()> {
    let mut buffer = vec![0; 128 << 10];
    loop {
        let length = source.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let chunk = Bytes::copy_from_slice(&buffer[..length]);
        let send = async { tokio::time::timeout(STALL_TIMEOUT, sender.send_data(chunk)).await };
        Handle::current().block_on(send)?.map_err(io::Error::other)?;
    }
}

/// Returns an address that starts a download. The visitor's right to the file is checked only then.
pub(crate) fn prepare_download(
    context: &mut RequestContext,
    request: PrepareDownload,
) -> JsonResult<DownloadLink> {
    let target = match request.job {
        Some(job) if request.table => DownloadTarget::Table(job.value.id),
        Some(job) => DownloadTarget::Log(job.value, which_log(request.errors)),
        None => DownloadTarget::File(require("path", request.path)?),
    };
    let length = match &target {
        DownloadTarget::File(path) => path.len(),
        DownloadTarget::Log(job, _) => job.to_string().len(),
        DownloadTarget::Table(_) => 0,
    };
    if length > MAX_TICKET_FIELD {
        let message = format!(
            "the path or the job id is too long: it has {length} bytes, and the limit is {MAX_TICKET_FIELD}"
        );
        return Err(Failure::new(Kind::Input, message)
            .hint("to download a file with a very long path, first move it to a shorter path"));
    }
    let secret = context.portal.download_tickets.issue(context.credential()?, target)?;
    Ok(Json(DownloadLink { url: format!("/download/{secret}") }))
}

/// Starts the download that a ticket stands for, as the visitor whom the ticket was given to.
pub(crate) fn redeem_ticket(context: &mut RequestContext, secret: &str) -> Result<Download, Failure> {
    let ticket = context.portal.download_tickets.redeem(secret).ok_or_else(|| {
        Failure::new(Kind::Denied, "this download link has been used, or has expired")
            .hint("go back, and download the file again")
    })?;
    context.authenticate(ticket.credential)?;
    match ticket.target {
        DownloadTarget::File(path) => download(context, ReadFile { path }),
        DownloadTarget::Log(job, log) => download_log(context, &job, log),
        DownloadTarget::Table(job) => {
            let table = context.run_task(ExportTasks { job }, TREE_TIMEOUT)?;
            Ok(Download { name: format!("job-{job}.csv"), body: table.into() })
        }
    }
}
