//! The key `engine` and the section `[cluster]`, and the list of the site's machines.

use std::net::SocketAddr;

use model::{Failure, Node, NodeQueue, Span};
use serde::Deserialize;
use slurm_compat::values::hostlist;
use slurm_driver::in_slurm_order;
use toml::Spanned;

use crate::document::Document;
use crate::inventory::Inventory;
use crate::values::TimeSpan;

/// Which engine runs the site's queue: Rota's own, or Slurm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineName {
    #[default]
    Embedded,
    Slurm,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ClusterConfig {
    listen: Option<SocketAddr>,
    address: Option<Spanned<String>>,
    gateways: Vec<String>,
    without_slurm: Vec<String>,
    poll_every: Option<TimeSpan>,
    patience: Option<TimeSpan>,
    change_accounts: Option<bool>,
}

/// How the daemon works with other machines and with Slurm.
#[derive(Clone, Debug)]
pub struct ClusterSettings {
    /// The address at which the daemon listens for nodes. Without it, no node can connect.
    pub listen: Option<SocketAddr>,
    /// The name or address by which nodes reach this machine.
    pub address: String,
    /// The machines that get Slurm's commands but run no jobs.
    pub gateways: Vec<String>,
    /// The machines on which Slurm is not set up.
    pub without_slurm: Vec<String>,
    /// How often Slurm is asked about its jobs.
    pub poll_every: Span,
    /// How long one of Slurm's commands may take.
    pub command_timeout: Span,
    /// Whether Rota may change Slurm's accounts and limits, through `sacctmgr`.
    pub changes_accounts: bool,
}

impl ClusterConfig {
    pub fn settings(
        &self,
        node: &Node,
        document: &Document,
        is_root: bool,
    ) -> Result<ClusterSettings, Failure> {
        let is_host = |host: &String| {
            !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c))
        };
        if let Some(given) = self.address.as_ref().filter(|given| !is_host(given.get_ref())) {
            return Err(document.refuse(
                given.span(),
                "this is not a host name or an IP address",
                "write it without a port; the key `listen` sets the port",
            ));
        }
        let bound =
            self.listen.map(|listen| listen.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
        // A guest on someone else's cluster must put little load on it.
        let default = Span::seconds(if is_root { 5 } else { 60 });
        Ok(ClusterSettings {
            listen: self.listen,
            address: self
                .address
                .as_ref()
                .map(|given| given.get_ref().clone())
                .or(bound)
                .unwrap_or(node.host.clone()),
            gateways: self.gateways.clone(),
            without_slurm: self.without_slurm.clone(),
            poll_every: self.poll_every.map_or(default, |length| length.0),
            command_timeout: self.patience.map_or(Span::seconds(60), |length| length.0),
            changes_accounts: is_root && self.change_accounts.unwrap_or(true),
        })
    }
}

/// Returns this machine and the other machines, each marked with the queue that it belongs to.
pub(crate) fn machines(
    mut own: Node,
    engine: EngineName,
    inventory: &Inventory,
    is_root: bool,
) -> (Node, Vec<Node>) {
    let mut joined: std::collections::HashMap<&str, &Node> =
        inventory.joined.iter().map(|node| (node.name.as_str(), node)).collect();
    let mut others = Vec::new();
    if engine == EngineName::Slurm {
        let nodes = inventory.slurm.as_ref().map_or(&[][..], |layout| &layout.nodes);
        let on_this_host: Vec<&Node> =
            nodes.iter().filter(|node| own.host.split('.').next() == node.host.split('.').next()).collect();
        let only_one_on_this_host = if let [node] = on_this_host[..] { Some(node) } else { None };
        let own_in_slurm = nodes.iter().find(|node| node.name == own.name).or(only_one_on_this_host);
        // Only root can watch GPUs for everyone.
        if !is_root {
            own.gpus.clear();
        }
        own = match own_in_slurm {
            Some(slurm_node) => merged(slurm_node, &own),
            None => Node { queue: NodeQueue::None, ..own },
        };
        for node in
            nodes.iter().filter(|node| node.name != own.name && !inventory.retired.contains(&node.name))
        {
            others.push(match joined.remove(node.name.as_str()) {
                Some(described) => merged(node, described),
                None => node.clone(),
            });
        }
    }
    let mut rest: Vec<String> =
        joined.keys().filter(|name| **name != own.name).map(|name| name.to_string()).collect();
    hostlist::sort(&mut rest);
    others.extend(rest.iter().map(|name| Node { queue: NodeQueue::None, ..joined[name.as_str()].clone() }));
    (own, others)
}

/// Combines Slurm's description of a machine with the machine's own. Slurm decides what jobs can have. The
/// GPUs are the discovered ones, if Slurm lists the same number of them.
fn merged(slurm_node: &Node, found: &Node) -> Node {
    let mut node = Node { host: found.host.clone(), ..slurm_node.clone() };
    if slurm_node.gpus.len() == found.gpus.len() {
        node.gpus.clone_from(&found.gpus);
        for (gpu, in_slurm) in in_slurm_order(found).into_iter().zip(&slurm_node.gpus) {
            let merged_gpu = &mut node.gpus[gpu.index as usize];
            merged_gpu.kind.clone_from(&in_slurm.kind);
            merged_gpu.shards = 0;
        }
    }
    node
}
