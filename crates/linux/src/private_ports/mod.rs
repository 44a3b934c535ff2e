//! Running a program whose TCP ports only the program itself, and this process, can connect to.
//!
//! The program stays on the machine's network, so it reaches whatever any job reaches. A network namespace
//! would cut it off, and on someone else's cluster there is no root to set up a firewall.
//!
//! Instead, a seccomp filter pauses the program at each `listen` and `connect`. This process then puts a
//! random key on the program's socket, as the TCP signature option (RFC 2385). The kernel drops every packet
//! for a listener with a key unless the packet is signed with that key. A connection of the program to one of
//! its own listeners gets the key too. If anything fails, `listen` fails, so no port is ever left open.

mod seccomp;
mod signature;

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use model::{Failure, OrFail};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use self::seccomp::{Answer, Call, Notifier, PausedCall};
use self::signature::Key;
use crate::threads::lock;

/// How long a connection to a private port may take.
const CONNECT_TIMEOUT_MS: u32 = 5000;

/// The private ports of one program and of its children.
pub struct PrivatePorts {
    key: Key,
    /// The addresses on which the program has begun to listen.
    listeners: Mutex<BTreeSet<SocketAddr>>,
    /// Is told why a `listen` of the program was refused.
    report: fn(Failure),
}

impl PrivatePorts {
    /// Starts the program. It can gain no privileges, so setuid programs such as `sudo` don't work in it.
    pub fn spawn(mut command: Command, report: fn(Failure)) -> Result<(Child, Arc<Self>), Failure> {
        let ports = Arc::new(Self { key: Key::random()?, listeners: Mutex::default(), report });
        // Some systems let a process take the sockets only of its descendants, so orphans must stay those.
        crate::process_tree::adopt_orphans();
        // A filter binds only the thread that installs it, and the processes that this thread starts.
        let start = move || -> Result<_, Failure> {
            let notifier = Notifier::install().or_cannot(|| "keep the program's ports private")?;
            let child = command.spawn().or_cannot(|| format!("run {}", command.get_program().display()))?;
            Ok((notifier, child))
        };
        let starter = std::thread::Builder::new().spawn(start).or_cannot(|| "start a thread")?;
        let (notifier, child) = starter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let served = ports.clone();
        std::thread::Builder::new().spawn(move || served.serve(&notifier)).or_cannot(|| "start a thread")?;
        Ok((child, ports))
    }

    /// Returns the addresses on which the program has begun to listen. It may have closed some since.
    pub fn listeners(&self) -> Vec<SocketAddr> {
        lock(&self.listeners).iter().copied().collect()
    }

    /// Connects to one of the [`Self::listeners`].
    pub fn connect(&self, listener: SocketAddr) -> io::Result<TcpStream> {
        let address = reached_address(listener.ip());
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        self.key.put_on(socket.as_fd())?;
        // Once the listener has closed, the kernel's refusal is unsigned and so is ignored.
        rustix::net::sockopt::set_tcp_user_timeout(&socket, CONNECT_TIMEOUT_MS)?;
        rustix::net::connect(&socket, &SocketAddr::new(address, listener.port()))?;
        rustix::net::sockopt::set_tcp_user_timeout(&socket, 0)?;
        Ok(socket.into())
    }

    /// Answers the program's calls until all of its processes have ended.
    fn serve(&self, notifier: &Notifier) {
        while let Some(paused) = notifier.next_call() {
            let answer = match paused.call {
                Call::Listen { backlog } => self.listen(&paused, backlog).unwrap_or_else(|failure| {
                    (self.report)(failure);
                    Answer::Return(Err(rustix::io::Errno::ACCESS))
                }),
                Call::Connect { .. } => {
                    // Without the key, the connection fails only if it is for a private port.
                    let _ = self.sign_if_own(&paused);
                    Answer::Continue
                }
            };
            notifier.answer(&paused, answer);
        }
    }

    /// Puts the key on a TCP socket of the program, and then makes the socket listen.
    fn listen(&self, paused: &PausedCall, backlog: i32) -> Result<Answer, Failure> {
        let action = || "keep the program's port private, so the program is not allowed to listen on it";
        let socket = paused.socket().or_cannot(action)?;
        if !signature::is_tcp(socket.as_fd()) {
            return Ok(Answer::Continue);
        }
        self.key.put_on(socket.as_fd()).or_cannot(action)?;
        let result = rustix::net::listen(&socket, backlog);
        if result.is_ok() {
            let address =
                rustix::net::getsockname(&socket).and_then(SocketAddr::try_from).or_cannot(action)?;
            lock(&self.listeners).insert(address);
        }
        Ok(Answer::Return(result))
    }

    /// Puts the key on a socket that is about to connect, if it connects to one of the program's listeners.
    fn sign_if_own(&self, paused: &PausedCall) -> io::Result<()> {
        let Some(destination) = paused.destination()? else { return Ok(()) };
        if lock(&self.listeners).iter().any(|listener| leads_to(destination, *listener)) {
            let socket = paused.socket()?;
            if signature::is_tcp(socket.as_fd()) {
                self.key.put_on(socket.as_fd())?;
            }
        }
        Ok(())
    }
}

/// Returns the address that a connection to `address` really reaches.
fn reached_address(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    }
}

/// Returns whether a connection to `destination` arrives at a listener of this machine.
fn leads_to(destination: SocketAddr, listener: SocketAddr) -> bool {
    let address = reached_address(destination.ip());
    let is_this_machines = || UdpSocket::bind((address, 0)).is_ok();
    destination.port() == listener.port()
        && match listener.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.is_ipv4() && is_this_machines(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => is_this_machines(),
            listening => listening == address,
        }
}
