//! One user's software and files: modules, conda environments, venvs, containers, remote stores and storage.
//!
//! All of this runs as that user, and drives the tools that the site already has.

mod activations;
pub mod attempts;
mod bash;
pub mod conda;
pub mod container;
pub mod create;
mod environment_kind;
pub mod environments;
pub mod folders;
pub mod kernel;
pub mod logs;
pub mod modules;
pub mod package_list;
pub mod python_project;
pub mod shell;
#[cfg(target_os = "linux")]
pub mod storage;
pub mod stores;
pub mod tools;
pub mod user_file;
pub mod variables;

use model::{Environment, Failure, Kind, Site, Software};

/// Finds the software that a job asks for, or refuses it, and changes `environment` as activating it in a
/// shell would. Afterwards `software` has absolute paths, so that it means the same in any folder.
pub fn prepare(software: &mut Software, environment: &mut Environment, site: &Site) -> Result<(), Failure> {
    if software.container.is_some() && software.has_environment() {
        return Err(Failure::new(
            Kind::Input,
            "this machine's modules and environments can't be used in a container",
        )
        .hint(
            "remove --module, --conda and --venv; if the container has its own environment, activate it in \
             your command",
        ));
    }
    // The tools are checked only if the job is sure to run on this machine.
    let runs_here = !site.has_many_nodes() && site.node.queue == model::NodeQueue::Embedded;
    for name in &software.mounts {
        stores::RemoteStore::named(name)?;
        if runs_here {
            stores::sshfs()?;
        }
    }
    if let Some(container) = &mut software.container {
        container::find(container, &site.software)?;
        if runs_here {
            container::engine(container)?;
        }
    }
    // A job may export few variables, but finding its software still needs this process's. So activation runs
    // with both, and only the changes are copied back.
    let mut whole = tools::own_environment();
    whole.extend(environment.clone());
    let before = whole.clone();
    environments::activate(software, &mut whole, &site.software)?;
    environment.retain(|name, _| whole.contains_key(name));
    environment.extend(whole.into_iter().filter(|(name, value)| before.get(name) != Some(value)));
    Ok(())
}
