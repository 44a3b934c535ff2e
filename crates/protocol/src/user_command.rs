//! The command that the daemon runs as a user for the portal, and the messages on that command's streams.
//!
//! The command is always `rota portal-task`. It reads one request from its input, and writes one
//! `Result<T, Failure>` to its output, each as a line of JSON. The content of a file may follow either line.
//! `views::task` defines the requests and their answers.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::time::{Duration, Instant};

use model::{Failure, Kind, OrFail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::client::Client;
use crate::portal::{PortalReply, PortalRequest};
use crate::request::Reply;

/// The hidden verb of the command.
pub const VERB: &str = "portal-task";

/// The most bytes that are kept of the command's result, and of its standard error.
const MAX_OUTPUT: usize = 16 << 20;
/// The number of lines at the end of the standard error that are shown with a failure.
const LOG_LINES: usize = 12;

/// Reads the request from the command's input. The command calls this.
pub fn read_request<T: DeserializeOwned>(input: &mut impl BufRead) -> Result<T, Failure> {
    let action = || "read the portal's request";
    let mut line = String::new();
    input.read_line(&mut line).or_cannot(action)?;
    serde_json::from_str(&line).or_cannot(action)
}

/// Writes the result to the command's output. The command calls this.
pub fn write_result<T: Serialize>(
    output: &mut impl Write,
    result: &Result<T, Failure>,
) -> Result<(), Failure> {
    let line = json_line(result)?;
    output.write_all(&line).or_cannot(|| "answer the portal")
}

fn json_line(message: &impl Serialize) -> Result<Vec<u8>, Failure> {
    let mut line = serde_json::to_vec(message).or_cannot(|| "encode a message")?;
    line.push(b'\n');
    Ok(line)
}

/// The portal's end of a running command. The daemon kills the command when this handle is dropped.
///
/// Writing to the handle writes to the command's input, and reading from it reads the command's output.
pub struct UserCommandHandle {
    input: File,
    output: File,
    errors: File,
    client: Client,
}

impl UserCommandHandle {
    /// Has the daemon start the command as the user whom `client` acts as, and sends the command its request.
    ///
    /// With `login`, the command runs in the environment of the user's login shell.
    pub fn start(mut client: Client, request: &impl Serialize, login: bool) -> Result<Self, Failure> {
        let request = json_line(request)?;
        client.portal(PortalRequest::RunUserCommand { login })?;
        let mut next_stream = || {
            client
                .take_descriptor()
                .map(File::from)
                .or_cannot(|| "receive a command's input and output streams")
        };
        let mut input = next_stream()?;
        let output = next_stream()?;
        let errors = next_stream()?;
        // If the command has already ended, the lack of a result reports that.
        let _ = input.write_all(&request);
        Ok(Self { input, output, errors, client })
    }

    /// Ends the command's input, waits for the command to end, and returns its result.
    ///
    /// The outer failure means that no result could be fetched. After `timeout`, its kind is [`Kind::Busy`].
    /// The inner failure is the command's own.
    pub fn finish<T: DeserializeOwned>(self, timeout: Duration) -> Result<Result<T, Failure>, Failure> {
        let ended = self.wait(timeout)?;
        Ok(decode_result(&ended.output).map_err(|failure| add_log(failure, &ended.errors)))
    }

    /// Reads only the result, so that the content which follows it can then be read from this handle.
    pub fn read_result<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let mut line = Vec::new();
        let mut byte = [0];
        // A buffered read would take some of the content too.
        while line.len() < MAX_OUTPUT
            && self.output.read(&mut byte).or_cannot(|| "read a command's output")? > 0
            && byte != *b"\n"
        {
            line.extend(byte);
        }
        decode_result(&line)
    }

    /// Waits for the command to end, and returns whether it ended with the status 0 within `timeout`.
    pub fn has_succeeded(self, timeout: Duration) -> bool {
        self.wait(timeout).is_ok_and(|ended| ended.status == 0)
    }

    fn wait(mut self, timeout: Duration) -> Result<Ended, Failure> {
        drop(self.input);
        let [output, errors] = read_both([self.output, self.errors], timeout)?;
        match self.client.reply()? {
            Reply::Portal(PortalReply::Exited(status)) => Ok(Ended { status, output, errors }),
            _ => Err(Failure::new(Kind::System, "the Rota daemon sent an unexpected answer")
                .hint("this is a bug in Rota; please tell an administrator")),
        }
    }
}

impl Write for UserCommandHandle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.input.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.input.flush()
    }
}

impl Read for UserCommandHandle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.output.read(buffer)
    }
}

/// The exit status of a command that has ended, and what it wrote.
struct Ended {
    status: u8,
    output: Vec<u8>,
    errors: Vec<u8>,
}

/// Reads two pipes to their ends at the same time, so that the command never blocks on either of them.
fn read_both(pipes: [File; 2], timeout: Duration) -> Result<[Vec<u8>; 2], Failure> {
    let deadline = Instant::now() + timeout;
    let mut contents = [Vec::new(), Vec::new()];
    let mut open: Vec<(File, &mut Vec<u8>)> = pipes.into_iter().zip(&mut contents).collect();
    while !open.is_empty() {
        let time_left = deadline
            .checked_duration_since(Instant::now())
            .and_then(|time_left| Timespec::try_from(time_left).ok())
            .ok_or_else(|| Failure::new(Kind::Busy, "the command took too long").hint("try again"))?;
        let mut waits: Vec<PollFd> = open.iter().map(|(pipe, _)| PollFd::new(pipe, PollFlags::IN)).collect();
        // After a timeout or a signal no pipe is ready, and the loop checks the deadline again.
        let _ = poll(&mut waits, Some(&time_left));
        let Some(ready) = waits.iter().position(|wait| !wait.revents().is_empty()) else { continue };
        let (pipe, content) = &mut open[ready];
        let mut chunk = [0; 16 << 10];
        let length = pipe.read(&mut chunk).or_cannot(|| "read a command's output")?;
        content.extend(&chunk[..length]);
        if length == 0 || content.len() > MAX_OUTPUT {
            open.remove(ready);
        }
    }
    Ok(contents)
}

/// Reads the command's result. There is none if the user's login profile exited, or if the command was
/// killed.
fn decode_result<T: DeserializeOwned>(line: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice::<Result<T, Failure>>(line)
        .unwrap_or_else(|error| Err(Failure::new(Kind::System, "the command failed").caused_by(error)))
}

/// Puts the last lines that programs such as pip or ssh wrote to the standard error in front of a failure's
/// hint, since they often say what went wrong. Rota's own lines about its progress are left out.
fn add_log(failure: Failure, errors: &[u8]) -> Failure {
    let log = String::from_utf8_lossy(errors);
    let mut lines: Vec<&str> = log.lines().filter(|line| !line.starts_with("rota: ")).collect();
    lines.drain(..lines.len().saturating_sub(LOG_LINES));
    lines.extend(failure.hint.as_deref());
    let hint = lines.join("\n");
    if hint.is_empty() { failure } else { failure.hint(hint) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_arrives_with_its_kind_and_its_hint() {
        let sent = Failure::new(Kind::NotFound, "there is no x: error: y\nat all").hint("look again");
        let mut output = Vec::new();
        write_result::<u32>(&mut output, &Err(sent.clone())).unwrap();
        assert_eq!(output.iter().filter(|byte| **byte == b'\n').count(), 1);
        assert_eq!(decode_result::<u32>(&output), Err(sent));
    }

    #[test]
    fn the_content_after_a_request_is_left_to_be_read() {
        let mut input = &b"\"two\\nlines\"\nthe file"[..];
        assert_eq!(read_request::<String>(&mut input).unwrap(), "two\nlines");
        assert_eq!(input, b"the file");
    }

    #[test]
    fn a_command_without_a_result_fails_with_what_other_programs_wrote() {
        let failure = decode_result::<u32>(b"").unwrap_err().hint("try again");
        let failure = add_log(failure, b"rota: making the venv\nERROR: no such package\n");
        assert_eq!(failure.message, "the command failed");
        assert_eq!(failure.hint.unwrap(), "ERROR: no such package\ntry again");
    }
}
