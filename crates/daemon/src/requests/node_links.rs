//! Serves the links from nodes: their greeting, their reports, and the connections that they pass on.

use std::net::{IpAddr, Ipv4Addr, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use guard::EnforcementSpec;
use link::{Fingerprint, Link};
use linux::threads::spawn_for_request;
use linux::user;
use model::{Failure, Kind, OrFail, Span, UnixUser};
use node::messages::{NodeDescription, NodeReport, PROTOCOL_VERSION, StreamHeader};
use protocol::MessageStream;
use protocol::socket::Peer;

use super::Service;
use super::acceptor::Origin;

/// How long a node may take to say what a new stream is for.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);

impl Service {
    /// Starts to accept links from nodes. It does nothing if the configuration names no address, or if the
    /// daemon is already listening.
    pub fn listen_for_nodes(self: &Arc<Self>) -> Result<(), Failure> {
        let Some(address) = self.context.settings().cluster.listen else { return Ok(()) };
        let service = self.clone();
        self.fleet.listen(address, move |name, key, link| {
            let service = service.clone();
            spawn_for_request("node", move || service.serve_link(&name, key, &Arc::new(link)))
                .unwrap_or_else(|failure| tracing::warn!("{failure}"));
        })
    }

    /// Answers each stream of a node's link on its own thread, until the link closes.
    fn serve_link(self: Arc<Self>, name: &str, key: Fingerprint, link: &Arc<Link>) {
        let service = self.clone();
        let node_name = name.to_owned();
        let watched_link = link.clone();
        // A node that never says hello could not be revoked, so its link is closed.
        let close_if_silent = move || {
            std::thread::sleep(HEADER_TIMEOUT * 3);
            if !service.fleet.is_linked(&node_name, &watched_link) {
                watched_link.close();
            }
        };
        if spawn_for_request("node", close_if_silent).is_err() {
            return;
        }
        while let Some(stream) = link.accept() {
            let service = self.clone();
            let name = name.to_owned();
            let link = link.clone();
            let answer = move || {
                service
                    .serve_stream(&name, key, &link, stream)
                    .unwrap_or_else(|failure| tracing::debug!("{name}: {failure}"))
            };
            spawn_for_request("node", answer).unwrap_or_else(|failure| tracing::warn!("{failure}"));
        }
    }

    /// Reads what a stream is for, and serves the stream until it ends.
    fn serve_stream(
        self: &Arc<Self>,
        name: &str,
        key: Fingerprint,
        link: &Arc<Link>,
        stream: UnixStream,
    ) -> Result<(), Failure> {
        let action = || "read the node's message";
        stream.set_read_timeout(Some(HEADER_TIMEOUT)).or_cannot(action)?;
        let header = MessageStream::receive_unbuffered(&stream).or_cannot(action)?;
        stream.set_read_timeout(None).or_cannot(action)?;
        match header {
            StreamHeader::Hello(protocol, description) => {
                let mut wire = MessageStream::new(stream);
                let registered = self.register_node(name, key, link, protocol, description.get());
                if wire.send(&registered).is_ok() && registered.is_ok() {
                    self.receive_reports(name, &mut wire);
                }
                // The node hangs up once it has read a refusal, so this waits for that.
                if registered.is_err() && wire.stream().set_read_timeout(Some(HEADER_TIMEOUT)).is_ok() {
                    let _ = wire.fill();
                }
                self.fleet.close_link(name, link);
                self.context.guard_wakeup.notify();
                registered
            }
            // The other streams are only for a node that has been registered, and has not been revoked since.
            _ if !self.fleet.is_linked(name, link) => Ok(()),
            StreamHeader::Client(person) => {
                self.serve_connection(stream, node_origin(name, &person));
                Ok(())
            }
            StreamHeader::Port(number) if self.ports.held()?.contains(&number) => {
                let listen = self.context.settings().ports.listen;
                let address = if listen.is_unspecified() { IpAddr::V4(Ipv4Addr::LOCALHOST) } else { listen };
                let port = TcpStream::connect((address, number));
                port.and_then(|port| link::join(stream, port, || ()))
                    .or_cannot(|| format!("forward a connection to port {number}"))
            }
            StreamHeader::Port(_) => Ok(()),
        }
    }

    /// Checks a node's greeting, and adds the node to the site.
    fn register_node(
        &self,
        name: &str,
        key: Fingerprint,
        link: &Arc<Link>,
        protocol: u32,
        description: &str,
    ) -> Result<(), Failure> {
        if protocol != PROTOCOL_VERSION {
            return Err(Failure::new(
                Kind::Unsupported,
                format!(
                    "this node uses protocol version {protocol}, but the Rota daemon uses version \
                     {PROTOCOL_VERSION}"
                ),
            )
            .hint("install the same version of Rota on the node and on the server"));
        }
        let description = serde_json::from_str::<NodeDescription>(description)
            .or_cannot(|| "read the node's description of its hardware")?
            .validate(name)?;
        let node = description.node.clone();
        let site = &self.context.settings().site;
        let short = |host: &str| host.split('.').next().unwrap_or_default().to_owned();
        let has_same_host = |other: &&model::Node| {
            other.name != name && (other.name == node.host || short(&other.host) == short(&node.host))
        };
        if let Some(duplicate) = [&site.node].into_iter().chain(&site.other_nodes).find(has_same_host) {
            let message = format!(
                "this machine has the same host name, {}, as the machine that Rota knows as {}",
                node.host, duplicate.name
            );
            return Err(Failure::new(Kind::Input, message).hint(format!(
                "if it is the same machine, run `rota cluster invite {}` on the server, and join with that \
                 token; otherwise, change this machine's host name",
                duplicate.name
            )));
        }
        if !self.fleet.register_link(name, key, link, description) {
            return Err(Failure::new(
                Kind::Denied,
                "this machine's key was revoked, so the server no longer \
                accepts this machine",
            )
            .hint(
                "to join again, run `rota cluster invite NAME` on the server, \
                    and then `rota node join` on this machine",
            ));
        }
        self.settings_manager.update_inventory(|inventory| {
            inventory.retired.retain(|retired| retired != name);
            match inventory.joined.iter_mut().find(|known| known.name == name) {
                Some(known) => *known = node,
                None => inventory.joined.push(node),
            }
        })?;
        tracing::info!("{name} is connected");
        self.guard.update_fence();
        self.registry.node_connected(name);
        Ok(())
    }

    /// Records a node's reports until the node falls silent.
    fn receive_reports(&self, name: &str, wire: &mut MessageStream) {
        let mut is_first = true;
        let mut interval = Span::ZERO;
        loop {
            // After a reload, the node may still be asleep for the previous interval.
            let previous = interval;
            interval = self.context.settings().guard.interval;
            let timeout = EnforcementSpec { interval: previous.max(interval), ..EnforcementSpec::default() }
                .link_timeout();
            let Ok(report) =
                wire.stream().set_read_timeout(Some(timeout)).and_then(|()| wire.receive::<NodeReport>())
            else {
                return;
            };
            self.fleet.record_report(name, report);
            if std::mem::take(&mut is_first) {
                self.context.guard_wakeup.notify();
            }
            if wire.send(&()).is_err() {
                return;
            }
        }
    }
}

/// Checks a node's claim about who has connected against this machine's users.
fn node_origin(node: &str, claimed: &UnixUser) -> Origin {
    let is_person = user::able_to_log_in(&claimed.name).is_some_and(|local| local.uid == claimed.uid);
    let gid = if is_person { user::valid_group(claimed) } else { claimed.gid };
    Origin::Node { name: node.into(), peer: Peer { uid: claimed.uid, gid, pid: 0 }, is_person }
}
