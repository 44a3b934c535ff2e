//! Implements `rota link`, which makes the symbolic links `sbatch`, `squeue` and so on.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use clap::Args;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::join;
use model::{Failure, Kind, OrFail};
use slurm_compat::options::Command;

/// The arguments of `rota link`.
#[derive(Args)]
pub struct Link {
    /// Where to create the links: a folder on your PATH, such as ~/.local/bin or /usr/local/bin
    dir: PathBuf,
}

impl Link {
    pub fn run(self) -> Status {
        let dir = &self.dir;
        let binary = std::env::current_exe().or_cannot(|| "find this program")?;
        let is_ours = |path: &Path| {
            fs::read_link(path).is_ok_and(|target| target.ends_with("rota") || target == binary)
        };
        let names = || Command::programs().map(Command::name);
        // Make all links or none: half of Slurm's commands and half of Rota's would be worse than either.
        let taken = join(
            names().filter(|name| dir.join(name).symlink_metadata().is_ok() && !is_ours(&dir.join(name))),
            ", ",
        );
        if !taken.is_empty() {
            let message = format!(
                "{} already contains {taken}, which Rota did not create and will not replace",
                dir.display()
            );
            return Err(Failure::new(Kind::Input, message).hint(
                "choose another folder; or work without the links, by typing `rota` before each \
                    command, as in `rota sbatch`",
            ));
        }
        if names().all(|name| fs::read_link(dir.join(name)).is_ok_and(|target| target == binary)) {
            output::message(
                PROGRAM_NAME,
                format_args!("{} already contains the links, so nothing was changed", dir.display()),
            );
            return Ok(0);
        }
        fs::create_dir_all(dir).or_cannot(|| format!("create {}", dir.display()))?;
        for link in names().map(|name| dir.join(name)) {
            let _ = fs::remove_file(&link);
            symlink(&binary, &link).or_cannot(|| format!("create {}", link.display()))?;
        }
        output::message(PROGRAM_NAME, format_args!("created {} in {}", join(names(), ", "), dir.display()));
        Ok(0)
    }
}
