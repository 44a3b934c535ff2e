//! Writes man pages with an EXAMPLES section.

use std::io;
use std::path::Path;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::{Guide, visible_subcommands};

impl Guide {
    /// Writes one page for the command, and one for each visible subcommand at any depth.
    pub fn write_man_pages(&self, command: Command, folder: &Path) -> io::Result<()> {
        let mut command = command.disable_help_subcommand(true);
        command.build();
        self.write_pages_below(&command, command.get_name(), folder)
    }

    fn write_pages_below(&self, command: &Command, path: &str, folder: &Path) -> io::Result<()> {
        let man = Man::new(command.clone());
        let mut page = Vec::new();
        man.render(&mut page)?;
        let mut examples = Roff::new();
        examples.control("SH", ["EXAMPLES"]).control("nf", []);
        for line in self.example_text(path, "").lines() {
            examples.text([roman(line)]);
        }
        examples.control("fi", []).to_writer(&mut page)?;
        std::fs::write(folder.join(man.get_filename()), page)?;
        visible_subcommands(command).try_for_each(|subcommand| {
            self.write_pages_below(subcommand, &format!("{path} {}", subcommand.get_name()), folder)
        })
    }
}
