//! Messages on a stream socket. Each is four bytes of length, followed by that many bytes of JSON.
//!
//! Use `send` and `receive` on a blocking socket. On a non-blocking socket, use the buffered calls that they
//! are built on: `queue` and `flush`, `fill` and `take`.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const HEADER_BYTES: usize = 4;
const MAX_DESCRIPTORS: usize = 4;
const SMALL_READ: usize = 8 << 10;
const LARGE_READ: usize = 32 << 10;
/// The capacity that the inbox keeps between messages that follow one another, as the pages of a listing do.
const INBOX_CAPACITY: usize = 128 << 10;

#[cfg(target_os = "linux")]
const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVE_FLAGS: RecvFlags = RecvFlags::empty();

/// A message that has not been sent completely.
struct Outgoing {
    bytes: Vec<u8>,
    sent: usize,
    descriptors: Vec<OwnedFd>,
}

/// A Unix socket that carries JSON messages and file descriptors.
pub struct MessageStream {
    stream: UnixStream,
    inbox: Vec<u8>,
    /// The descriptors that have been received and not yet taken. This is `None` unless the peer is trusted
    /// to send descriptors, and the kernel then discards them.
    descriptors: Option<VecDeque<OwnedFd>>,
    outbox: VecDeque<Outgoing>,
}

impl MessageStream {
    /// The maximum size of a message in bytes. It has room for the largest script and environment, however
    /// badly they encode.
    pub const MAX_MESSAGE_BYTES: usize = 48 << 20;

    /// Wraps a socket, and discards any file descriptors that the peer sends.
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, inbox: Vec::new(), descriptors: None, outbox: VecDeque::new() }
    }

    /// Wraps a socket whose peer is trusted to send file descriptors.
    pub fn accepting_descriptors(stream: UnixStream) -> Self {
        Self { descriptors: Some(VecDeque::new()), ..Self::new(stream) }
    }

    pub fn stream(&self) -> &UnixStream {
        &self.stream
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, Vec::new())
    }

    pub fn send_with(&mut self, message: &impl Serialize, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        self.queue(message, descriptors)?;
        self.flush()
    }

    /// Waits for the next message. The end of the stream is an `UnexpectedEof` error.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            self.fill()?;
        }
    }

    /// Waits for the next message to begin, and returns its size in bytes.
    pub fn next_size(&mut self) -> io::Result<usize> {
        loop {
            if let Some(header) = self.inbox.first_chunk() {
                return check_size(u32::from_be_bytes(*header) as usize);
            }
            self.fill()?;
        }
    }

    /// Returns the size in bytes of all messages that have not been taken or sent yet.
    pub fn buffered_bytes(&self) -> usize {
        self.inbox.len() + self.outbox.iter().map(|next| next.bytes.len()).sum::<usize>()
    }

    /// Reads exactly one message and nothing after it, so that the socket can be handed on with the rest
    /// unread.
    pub fn receive_unbuffered<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
        let mut header = [0; HEADER_BYTES];
        let mut body = Vec::new();
        stream.read_exact(&mut header)?;
        stream.take(check_size(u32::from_be_bytes(header) as usize)? as u64).read_to_end(&mut body)?;
        Ok(serde_json::from_slice(&body)?)
    }

    pub fn into_stream(self) -> UnixStream {
        self.stream
    }

    /// Adds a message to the outbox, for [`Self::flush`] to send.
    pub fn queue(&mut self, message: &impl Serialize, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        let mut bytes = vec![0; HEADER_BYTES];
        serde_json::to_writer(&mut bytes, message)?;
        let length = check_size(bytes.len() - HEADER_BYTES)? as u32;
        bytes[..HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
        self.outbox.push_back(Outgoing { bytes, sent: 0, descriptors });
        Ok(())
    }

    /// Returns the number of messages that have not been sent yet.
    pub fn backlog(&self) -> usize {
        self.outbox.len()
    }

    /// Sends the messages in the outbox. On a non-blocking socket, it can be called again after `WouldBlock`.
    pub fn flush(&mut self) -> io::Result<()> {
        while let Some(next) = self.outbox.front_mut() {
            let descriptors: Vec<BorrowedFd> = next.descriptors.iter().map(AsFd::as_fd).collect();
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
                return Err(io::Error::other("too many file descriptors for one message"));
            }
            let rest = [IoSlice::new(&next.bytes[next.sent..])];
            #[cfg(target_os = "linux")]
            let flags = SendFlags::NOSIGNAL;
            #[cfg(not(target_os = "linux"))]
            let flags = SendFlags::empty();
            next.sent += retry_on_intr(|| rustix::net::sendmsg(&self.stream, &rest, &mut control, flags))?;
            next.descriptors.clear();
            if next.sent == next.bytes.len() {
                self.outbox.pop_front();
            }
        }
        Ok(())
    }

    /// Reads from the socket once, into the inbox.
    pub fn fill(&mut self) -> io::Result<()> {
        // The first read is small, because most messages are small and each memory page costs a short command
        // time.
        let held = self.inbox.len();
        let room = if self.inbox.is_empty() { SMALL_READ } else { LARGE_READ };
        self.inbox.resize(held + room, 0);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = match self.descriptors {
            Some(_) => RecvAncillaryBuffer::new(&mut space),
            None => RecvAncillaryBuffer::default(),
        };
        let read = retry_on_intr(|| {
            rustix::net::recvmsg(
                &self.stream,
                &mut [IoSliceMut::new(&mut self.inbox[held..])],
                &mut control,
                RECEIVE_FLAGS,
            )
        });
        self.inbox.truncate(held + read.as_ref().map_or(0, |read| read.bytes));
        let read = read?;
        for message in control.drain() {
            if let (RecvAncillaryMessage::ScmRights(received), Some(kept)) = (message, &mut self.descriptors)
            {
                for descriptor in received {
                    rustix::io::fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
                    kept.push_back(descriptor);
                }
            }
        }
        if read.bytes == 0 {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed"));
        }
        Ok(())
    }

    /// Returns the next message if all of it has been read.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some(header) = self.inbox.first_chunk() else { return Ok(None) };
        let end = HEADER_BYTES + check_size(u32::from_be_bytes(*header) as usize)?;
        let Some(body) = self.inbox.get(HEADER_BYTES..end) else { return Ok(None) };
        let message = decode(body).map_err(|error| io::Error::new(ErrorKind::InvalidData, error));
        self.inbox.drain(..end);
        self.inbox.shrink_to(if self.inbox.is_empty() { 0 } else { INBOX_CAPACITY });
        message.map(Some)
    }

    /// Returns the next file descriptor. Descriptors arrive in the order in which they were sent, and no
    /// later than their message.
    pub fn take_descriptor(&mut self) -> io::Result<OwnedFd> {
        let next = self.descriptors.as_mut().and_then(VecDeque::pop_front);
        next.ok_or_else(|| io::Error::other("a file descriptor was not received; too many files may be open"))
    }
}

impl AsFd for MessageStream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

/// Parses a message. Checking the whole text for UTF-8 at once is quicker than checking each string in it.
fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Box<dyn std::error::Error + Send + Sync>> {
    Ok(serde_json::from_str(str::from_utf8(body)?)?)
}

fn check_size(length: usize) -> io::Result<usize> {
    if length > MessageStream::MAX_MESSAGE_BYTES {
        let message =
            format!("a message is larger than the limit of {} MB", MessageStream::MAX_MESSAGE_BYTES >> 20);
        return Err(io::Error::new(ErrorKind::InvalidData, message));
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn messages_and_descriptors_arrive_in_order() {
        let (a, b) = UnixStream::pair().unwrap();
        let (mut reader, writer) = io::pipe().unwrap();
        let long = "x".repeat(1 << 20);
        let sent = long.clone();
        let sender = std::thread::spawn(move || {
            let mut wire = MessageStream::new(a);
            wire.send(&sent).unwrap();
            wire.send_with(&"pipe", vec![writer.into()]).unwrap();
        });
        let mut wire = MessageStream::accepting_descriptors(b);
        assert_eq!(wire.receive::<String>().unwrap(), long);
        assert_eq!(wire.receive::<String>().unwrap(), "pipe");
        std::fs::File::from(wire.take_descriptor().unwrap()).write_all(b"through").unwrap();
        sender.join().unwrap();
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        assert_eq!(text, "through");
        assert_eq!(wire.receive::<String>().unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }

    #[test]
    fn an_oversized_message_is_refused_from_its_header() {
        let (mut a, b) = UnixStream::pair().unwrap();
        a.write_all(&[0xff; 4]).unwrap();
        assert!(MessageStream::new(b).receive::<String>().unwrap_err().to_string().contains("48 MB"));
    }
}
