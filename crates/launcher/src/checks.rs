//! What the daemon and a node both check on their own machine: its GPUs and configuration, and users'
//! folders.

use std::path::PathBuf;

use config::{ConfigSource, Settings};
use linux::folder_identity::FolderIdentity;
use linux::gpus::{device_number, device_path, own_device};
use linux::user::Identity;
use model::{Failure, Finding, Gpu, UnixUser};
use protocol::HealthReport;
use supervisor::Worker;

/// Returns what the drivers have found, with the GPUs' device files. For an administrator, it also checks the
/// configuration, which the systemd service `service` reads from `source`.
pub fn check_machine(
    settings: &Settings,
    source: &ConfigSource,
    service: &str,
    is_administrator: bool,
) -> HealthReport {
    let mut findings = settings.discovery.findings.clone();
    findings.extend(settings.left_out.iter().map(|gpu| Finding::ok("driver", format!("not using {gpu}"))));
    if is_administrator {
        match settings.check_is_current(source, service) {
            Ok(()) => findings.extend(check_configuration(settings)),
            Err(failure) => findings.push(unapplied_configuration(failure)),
        }
    }
    let gpus = settings.site.node.gpus.iter();
    let devices = gpus.filter_map(|gpu| Some((gpu.index, gpu_device_path(settings, gpu)?))).collect();
    HealthReport { findings, devices }
}

/// Looks at a folder, or else at the user's home, with that user's rights.
pub fn identify_folder(user: &UnixUser, path: Option<PathBuf>) -> Result<FolderIdentity, Failure> {
    let identity = Identity::of(user)?;
    let path = path.unwrap_or_else(|| identity.home.clone());
    Worker::identify_folder_as(identity, path)
}

/// Returns the path of the GPU's own device file. A path that the configuration lists is preferred.
fn gpu_device_path(settings: &Settings, gpu: &Gpu) -> Option<PathBuf> {
    let number = own_device(gpu)?;
    let listed = settings.listed_devices.iter().find(|path| device_number(path) == Some(number));
    listed.cloned().or_else(|| device_path(number))
}

fn unapplied_configuration(failure: Failure) -> Finding {
    let failure = failure.at("Rota still uses the old configuration");
    Finding::from_failure("configuration", failure, "fix the configuration, and reload Rota on this machine")
}

fn check_configuration(settings: &Settings) -> Vec<Finding> {
    let source = settings
        .file
        .as_ref()
        .map_or("no configuration file, so the defaults apply".into(), |file| file.display().to_string());
    let warning = |message: &String| {
        Finding::problem("configuration", message, "fix the configuration, and reload Rota on this machine")
    };
    if settings.warnings.is_empty() {
        vec![Finding::ok("configuration", source)]
    } else {
        settings.warnings.iter().map(warning).collect()
    }
}
