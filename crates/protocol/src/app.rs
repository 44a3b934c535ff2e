//! The socket and the address of a running app, which it keeps in a folder of its job's `TMPDIR`.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use model::{JobId, UserRef};
use serde::{Deserialize, Serialize};

use crate::socket;

/// The name of the symbolic link to a job's `TMPDIR`, which lies beside the socket of the job's supervisor.
pub const TMP_LINK: &str = "tmp";
/// The environment variable that is set in a task that has a network namespace of its own.
pub const OWN_NETWORK_VARIABLE: &str = "ROTA_OWN_NETWORK";
const MAX_RESPONSE_BYTES: u64 = 1 << 20;

/// The paths and secrets with which a browser reaches an app. They are published once the app answers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AppAddress {
    /// The start of the app's paths, such as `/app/12-x8k2.../`. Browsers send a cookie to every port of its
    /// host, but only under its path, so the path is a secret too.
    #[serde(rename = "prefix")]
    pub prefix: String,
    /// The path that a link opens, after the prefix.
    #[serde(rename = "page")]
    pub page: String,
    /// A path that answers as soon as the app is up, after the prefix.
    #[serde(rename = "probe")]
    pub probe: String,
    /// The secret that opens the app at its owner's port.
    #[serde(rename = "token")]
    pub token: String,
    /// Whether the app expects the prefix in the paths that it receives.
    #[serde(rename = "keeps_prefix")]
    pub keeps_prefix: bool,
    /// The value of the `Authorization` header that the app itself requires.
    #[serde(rename = "authorization")]
    pub authorization: Option<String>,
    /// Whether any HTTP status at `probe` shows that the app is up. An inference server has no page at `/`.
    #[serde(rename = "probe_takes_any_status", default)]
    pub probe_takes_any_status: bool,
}

/// An app that its owner has opened to another user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppShare {
    #[serde(rename = "job")]
    pub job: JobId,
    /// The name of the app's job.
    #[serde(rename = "app")]
    pub app: String,
    #[serde(rename = "owner")]
    pub owner: UserRef,
    #[serde(rename = "colleague")]
    pub colleague: UserRef,
}

/// Shows none of the fields, because they hold secrets.
impl std::fmt::Debug for AppAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Address")
    }
}

impl AppAddress {
    /// Returns the prefix of the paths of a job's app.
    pub fn prefix(job: JobId, secret: &str) -> String {
        format!("/app/{job}-{secret}/")
    }

    /// Returns the job whose prefix begins `path`.
    pub fn job_in(path: &str) -> Option<JobId> {
        path.strip_prefix("/app/")?.split_once('-')?.0.parse().ok().map(JobId)
    }

    /// Returns the URL that opens the app, including its token.
    pub fn link(&self, host: &str, port: u16) -> String {
        let separator = if self.page.contains('?') { '&' } else { '?' };
        format!("http://{host}:{port}{}{}{separator}token={}", self.prefix, self.page, self.token)
    }

    /// Judges the response to the probe, as [`fetch`] has returned it.
    pub fn check_probe(&self, response: io::Result<String>) -> io::Result<()> {
        match response {
            Err(error) if error.kind() == io::ErrorKind::InvalidData && self.probe_takes_any_status => Ok(()),
            response => response.map(drop),
        }
    }

    /// Returns the path that the app expects, given the part of a request's path that follows the prefix.
    pub fn inner_path(&self, rest: &str) -> String {
        format!("{}{rest}", if self.keeps_prefix { &self.prefix } else { "/" })
    }
}

/// The folder that holds an app's socket and address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AppFolder {
    tmp: PathBuf,
}

impl AppFolder {
    /// Returns the app folder inside a job's `TMPDIR`.
    pub fn in_tmp(tmp: PathBuf) -> Self {
        Self { tmp }
    }

    /// Returns the app folder of the job whose supervisor listens at `supervisor`.
    pub fn beside(supervisor: &Path) -> Self {
        Self { tmp: supervisor.with_file_name(TMP_LINK) }
    }

    pub fn path(&self) -> PathBuf {
        self.tmp.join("app")
    }

    pub fn socket(&self) -> PathBuf {
        self.path().join("socket")
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        socket::connect(&self.socket())
    }

    /// Returns whether the folder is that of one of this user's jobs.
    pub fn is_own(&self) -> bool {
        fs::metadata(&self.tmp).is_ok_and(|found| found.uid() == socket::own_uid().0)
    }

    /// Returns the published address. It is `None` for another user's job, whose owner could make the folder
    /// lead to this user's sockets.
    pub fn address(&self) -> Option<AppAddress> {
        if !self.is_own() {
            return None;
        }
        serde_json::from_slice(&fs::read(self.path().join("address")).ok()?).ok()
    }

    /// Writes the address atomically, so that a reader never sees a part of it.
    pub fn publish(&self, address: &AppAddress) -> io::Result<()> {
        let new = self.path().join("address.new");
        fs::write(&new, serde_json::to_vec(address)?)?;
        fs::rename(new, self.path().join("address"))
    }
}

/// The command that the daemon runs on an app's machine, as the app's owner. Its arguments are the job's id
/// and, if the job has a supervisor, the supervisor's socket. Its input and output carry multiplexed streams,
/// each of which begins with one of the bytes below.
pub mod tunnel_end {
    /// The hidden verb of the command.
    pub const VERB: &str = "app-end";
    /// The folder in which a job on Slurm makes its temporary folder, because Slurm gives it none.
    pub const SLURM_TMP_FOLDER: &str = "/tmp";
    /// Begins a stream that is answered with the address as JSON, or with `null`.
    pub const ADDRESS: u8 = b'a';
    /// Begins a stream that is connected to the app.
    pub const CONNECT: u8 = b'c';
}

/// Sends an HTTP GET request and returns the body of the response. Fails with `InvalidData` unless the status
/// is a success or a redirection.
pub fn fetch(mut stream: impl Read + Write, path: &str, authorization: Option<&str>) -> io::Result<String> {
    let header = authorization.map(|value| format!("Authorization: {value}\r\n")).unwrap_or_default();
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n{header}\r\n").as_bytes())?;
    let mut response = Vec::new();
    stream.take(MAX_RESPONSE_BYTES).read_to_end(&mut response)?;
    let response = String::from_utf8_lossy(&response);
    match (response.split(' ').nth(1), response.split_once("\r\n\r\n")) {
        (Some(status), Some((_, body))) if status.starts_with(['2', '3']) => Ok(body.into()),
        _ if !response.starts_with("HTTP/") => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => {
            let status = response.lines().next().unwrap_or_default();
            Err(io::Error::new(io::ErrorKind::InvalidData, format!("the app answered \"{status}\"")))
        }
    }
}
