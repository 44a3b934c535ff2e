//! The commands that act on the Linux machine where they are typed: running the daemon or a node, checking
//! the machine, backups, lifting the fence, and storage. The client for macOS is built without this crate.

pub mod backup;
mod demo;
pub mod doctor;
pub mod lift_fence;
pub mod node;
pub mod serve;
mod shell_words;
pub mod storage;

use clap::Subcommand;
use cli_core::Status;

/// The commands that run Rota on this machine, or check the machine.
#[derive(Subcommand)]
pub enum MachineVerb {
    /// Run the Rota daemon, which manages the queue, on this machine
    Serve(serve::Serve),
    /// Check this machine, check that job limits work, and show how to fix problems
    Doctor(doctor::Doctor),
    /// Run this machine as a node: an extra machine for a Rota server
    Node(node::Node),
}

impl MachineVerb {
    pub fn run(self) -> Status {
        match self {
            Self::Serve(serve) => serve.run(),
            Self::Doctor(doctor) => doctor.run(),
            Self::Node(node) => node.run(),
        }
    }
}
