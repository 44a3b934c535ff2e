//! Reading a job's log or result, on this machine or on another.
//!
//! The job's owner opens a file on their own machine directly. For an administrator, the daemon opens it and
//! passes the descriptor. A file on another machine is read piece by piece, through the daemon.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::Duration;

use model::{Bytes, Failure, Kind, OrFail};
use serde::{Deserialize, Serialize};

use crate::MessageStream;

const MAX_PIECE_BYTES: usize = 256 << 10;
/// How long another machine may take to send one piece.
const PIECE_TIMEOUT: Duration = Duration::from_secs(30);

/// A function that opens a file on another machine again, as is needed after a restart of the daemon.
pub type Reopen = Box<dyn Fn() -> Result<LogFile, Failure> + Send + Sync>;

/// A request for up to `length` bytes from `offset` on.
#[derive(Serialize, Deserialize)]
struct PieceRequest {
    offset: u64,
    length: usize,
}

#[derive(Serialize, Deserialize)]
struct Piece {
    bytes: Bytes,
    file_size: u64,
}

/// Opens a log for reading. Refuses anything but a regular file, and does not wait for a writer if the path
/// is a pipe.
pub fn open_log(path: &str) -> Result<File, Failure> {
    let action = || format!("open {path}");
    let opened =
        File::options().read(true).custom_flags(nix::libc::O_NONBLOCK | nix::libc::O_NOCTTY).open(path);
    let file = opened.or_cannot(action).map_err(|failure| match failure.io_kind() {
        Some(ErrorKind::NotFound) => Failure { kind: Kind::NotFound, ..failure },
        _ => failure,
    })?;
    if file.metadata().or_cannot(action)?.is_file() {
        Ok(file)
    } else {
        Err(Failure::new(
            Kind::Input,
            format!("{path} is not a regular file, so there is no saved output to read"),
        ))
    }
}

/// An open file of a job's, which may still grow.
pub struct LogFile {
    source: Source,
    /// The offset at which [`io::Read`] goes on.
    pub position: u64,
}

enum Source {
    Local(File),
    Remote {
        /// The connection on which [`LogFile::serve`] answers. It is `None` once it has broken.
        wire: Option<MessageStream>,
        reopen: Option<Reopen>,
    },
}

impl From<File> for LogFile {
    fn from(file: File) -> Self {
        Self { source: Source::Local(file), position: 0 }
    }
}

impl LogFile {
    /// Returns the file that the other end of `wire` serves.
    pub fn remote(wire: MessageStream, reopen: Option<Reopen>) -> Self {
        Self { source: Source::Remote { wire: Some(wire), reopen }, position: 0 }
    }

    /// Returns the file's present size in bytes.
    pub fn size(&mut self) -> io::Result<u64> {
        Ok(self.piece(PieceRequest { offset: 0, length: 0 })?.file_size)
    }

    /// Returns `length` bytes from `offset` on, or fewer if the file ends before that.
    pub fn read_range(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let request = PieceRequest { offset: offset + bytes.len() as u64, length: length - bytes.len() };
            let Piece { bytes: Bytes(piece), file_size } = self.piece(request)?;
            bytes.extend_from_slice(&piece);
            if piece.is_empty() || offset + bytes.len() as u64 >= file_size {
                break;
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }

    /// Answers the requests of a [`Self::remote`] file at the other end of `wire`, until that hangs up or
    /// this file can't be read.
    pub fn serve(mut self, wire: &mut MessageStream) -> io::Result<()> {
        loop {
            let piece = self.piece(wire.receive()?)?;
            wire.send(&piece)?;
        }
    }

    fn piece(&mut self, request: PieceRequest) -> io::Result<Piece> {
        let (wire, reopen) = match &mut self.source {
            Source::Remote { wire, reopen } => (wire, reopen.as_ref()),
            Source::Local(file) => {
                let mut bytes = vec![0; request.length.min(MAX_PIECE_BYTES)];
                let length = file.read_at(&mut bytes, request.offset)?;
                bytes.truncate(length);
                return Ok(Piece { bytes: Bytes(bytes), file_size: file.metadata()?.len() });
            }
        };
        if let Some(mut connected) = wire.take() {
            let mut ask = || {
                connected.stream().set_read_timeout(Some(PIECE_TIMEOUT))?;
                connected.send(&request)?;
                connected.receive()
            };
            if let Ok(piece) = ask() {
                *wire = Some(connected);
                return Ok(piece);
            }
        }
        let reopen = reopen.ok_or(io::Error::other("the connection to the job's machine was lost"))?;
        let mut reopened = reopen().map_err(io::Error::other)?;
        // The new connection gets only one try.
        if let Source::Remote { reopen, .. } = &mut reopened.source {
            *reopen = None;
        }
        let piece = reopened.piece(request)?;
        if let Source::Remote { wire: new_wire, .. } = reopened.source {
            *wire = new_wire;
        }
        Ok(piece)
    }
}

impl io::Read for LogFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.read_range(self.position, buffer.len())?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_served_file_reads_like_a_local_one_while_it_grows() {
        let content: Vec<u8> = (0..MAX_PIECE_BYTES * 2 + 7).map(|at| at as u8).collect();
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&content).unwrap();
        let (near, far) = UnixStream::pair().unwrap();
        let served = LogFile::from(file.try_clone().unwrap());
        std::thread::spawn(move || served.serve(&mut MessageStream::new(far)));

        let mut remote = LogFile::remote(MessageStream::new(near), None);
        assert_eq!(remote.read_range(0, usize::MAX).unwrap(), content);
        file.write_all(b"more").unwrap();
        assert_eq!(remote.size().unwrap(), content.len() as u64 + 4);
        remote.position = content.len() as u64;
        let mut rest = String::new();
        remote.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "more");
    }
}
