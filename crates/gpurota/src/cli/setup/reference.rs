//! Generates the man pages and the manual's reference from the commands' own definitions.

use std::path::{Path, PathBuf};

use clap::{Args, CommandFactory};
use cli_core::Status;
use model::OrFail;
use slurm_compat::options::{self, help};

use crate::cli::Cli;
use crate::cli::help::GUIDE;

#[derive(Args)]
pub struct ManPages {
    dir: PathBuf,
}

impl ManPages {
    pub fn run(self) -> Status {
        let write = |dir: &Path| {
            std::fs::create_dir_all(dir)?;
            GUIDE.write_man_pages(Cli::command(), dir)?;
            options::Command::programs().try_for_each(|command| {
                std::fs::write(dir.join(format!("{}.1", command.name())), slurm_page(command))
            })
        };
        write(&self.dir).or_cannot(|| format!("write man pages in {}", self.dir.display()))?;
        Ok(0)
    }
}

/// Returns the man page of one of Slurm's or Torque's commands, which is its help text.
fn slurm_page(command: options::Command) -> String {
    let name = command.name();
    let text = help::help(command).replace('\\', "\\e").replace('-', "\\-");
    let lines = model::text::join(text.lines().map(|line| format!("\\&{line}")), "\n");
    format!(
        ".TH {name} 1\n.SH NAME\n{name} \\- Rota's form of this command\n.SH DESCRIPTION\n.nf\n{lines}\n\
         .fi\n.SH \"SEE ALSO\"\nrota(1)\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARK: &str = "<!-- Made from the code: UPDATE_DOCS=1 cargo test reference -->\n";

    /// Checks that a page of the reference is up to date. The text above the mark is written by hand.
    fn check(name: &str, made: &str) {
        let path = format!("{}/../../docs/reference/{name}", env!("CARGO_MANIFEST_DIR"));
        let page = std::fs::read_to_string(&path).unwrap();
        let current = format!("{}{MARK}{made}", page.split_once(MARK).unwrap().0);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == current, "{name} is out of date: {MARK}");
    }

    #[test]
    fn the_manual_has_every_command() {
        check("commands.md", &GUIDE.reference(&Cli::command()));
    }

    #[test]
    fn man_pages_have_the_examples() {
        let folder = tempfile::tempdir().unwrap();
        ManPages { dir: folder.path().into() }.run().unwrap();
        let page = std::fs::read_to_string(folder.path().join("rota-app-share.1")).unwrap();
        assert!(page.split_once(".SH EXAMPLES").unwrap().1.contains("rota app share jupyterlab bob"));
        assert!(!folder.path().join("rota-app-watch.1").exists());
    }

    #[test]
    fn the_manual_has_every_option_of_slurms() {
        check("slurm-options.md", &help::reference());
    }
}
