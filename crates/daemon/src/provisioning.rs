//! Carries the user registry's changes to the daemon's own machine and to the nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use context::Context;
use identity::people::{Machines, Progress, Reports};
use model::Failure;
use node::fleet::Fleet;
use node::messages::NodeCall;
use provision::machine::{LocalNames, MachineSpec, ProvisionMode, Provisioner, parents_of_user_folders};

const NAMES_TIMEOUT: Duration = Duration::from_secs(3);
/// Long enough for a node to give up on two folders that hang.
const OWNERS_TIMEOUT: Duration = Duration::from_secs(5);
/// How much longer than the daemon's own machine a node may take to provision itself.
const NODE_TIMEOUT: Duration = Duration::from_secs(20);

/// The daemon's own machine, and the nodes that have joined it.
pub struct SiteMachines {
    pub context: Arc<Context>,
    pub fleet: Arc<Fleet>,
    pub local: Provisioner,
}

impl SiteMachines {
    fn node_names(&self) -> Vec<String> {
        self.context.settings().inventory.joined.iter().map(|node| node.name.clone()).collect()
    }
}

impl Machines for SiteMachines {
    fn names_on_nodes(&self) -> LocalNames {
        let calls = self.fleet.call_all(self.node_names(), &NodeCall::Names);
        let mut all = LocalNames::default();
        for (_, answer) in calls.answers::<LocalNames>(Instant::now() + NAMES_TIMEOUT) {
            let LocalNames { names, ids } = answer.unwrap_or_default();
            all.names.extend(names);
            all.ids.extend(ids);
        }
        let settings = self.context.settings();
        let folders =
            parents_of_user_folders(&settings.people.template.homes, settings.site.storage.scratch());
        let calls = self.fleet.call_all(self.node_names(), &NodeCall::FolderOwners(folders));
        for (_, answer) in calls.answers::<Vec<u32>>(Instant::now() + OWNERS_TIMEOUT) {
            all.ids.extend(answer.unwrap_or_default());
        }
        all
    }

    fn write_login_policy(&self) -> Result<(), Failure> {
        let latest_policy = || (*self.context.settings().people.login_policy).clone();
        self.local.write_login_policy(&self.context.settings().site.node.name, latest_policy)
    }

    fn send_login_policy(&self) {
        let policy = (*self.context.settings().people.login_policy).clone();
        self.fleet.call_all(self.node_names(), &NodeCall::LoginPolicy(policy.into()));
    }

    fn provision(
        &self,
        spec: &MachineSpec,
        nodes: Vec<String>,
        mode: ProvisionMode,
        progress: Progress,
    ) -> Reports {
        let settings = self.context.settings();
        if settings.is_demo() {
            return Reports::default();
        }
        self.local.set_scope(&settings.guard.scope);
        // The nodes work while the daemon's own machine does.
        let calls = self.fleet.call_all(nodes, &NodeCall::Provision(spec.clone().into(), mode));
        let local = self.local.run(spec, &settings.site.node.name, mode, progress);
        Reports { local, nodes: calls.answers(Instant::now() + NODE_TIMEOUT).collect() }
    }
}
