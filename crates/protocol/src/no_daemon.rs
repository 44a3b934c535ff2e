//! What to tell someone whose command finds no daemon.

use std::path::Path;

use crate::socket::{SYSTEM_SOCKET, from_environment};

/// The systemd service that runs `rota node`.
const NODE_SERVICE: &str = "rota-node";

/// Returns the hint for a machine on which no daemon answers.
pub(crate) fn how_to_reach_a_daemon() -> String {
    let start = match system_service() {
        Some(NODE_SERVICE) if let Some(advice) = crate::node::advice_if_retired() => {
            return advice.into();
        }
        Some(service @ NODE_SERVICE) => {
            return format!(
                "this machine is a node, but its service is not running: ask an administrator to run `sudo \
                 systemctl start {service}`\n\
                 until then, log in to the Rota server, and run your command there"
            );
        }
        Some(service) => format!("sudo systemctl start {service}"),
        None => "rota serve".into(),
    };
    format!(
        "if Rota runs on another machine, run `rota --host NAME ...`, or save that host with `rota host \
         NAME`\n\
         if Rota should run on this machine, run `{start}` to start the Rota daemon, or set ROTA_SOCKET to \
         the socket of a daemon that is running"
    )
}

/// Returns the installed systemd service that should listen on the socket that a client tries first.
fn system_service() -> Option<&'static str> {
    const UNIT_FOLDERS: [&str; 3] = ["/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];
    let has = |unit: &str| UNIT_FOLDERS.iter().any(|folder| Path::new(folder).join(unit).exists());
    if from_environment().is_some_and(|path| path != Path::new(SYSTEM_SOCKET)) {
        None
    } else if has("multi-user.target.wants/rota-node.service") {
        // A node has both units, and must not start the server's.
        Some(NODE_SERVICE)
    } else {
        has("rota.service").then_some("rota")
    }
}
