//! Implements `rota mount`, which names the remote stores that jobs can mount.

use std::io::IsTerminal;

use clap::{Args, Subcommand};
use cli_core::{PROGRAM_NAME, Status, output};
use model::{Failure, Kind, OrFail};
use user_env::folders;
use user_env::stores::{self, RemoteStore};

/// The arguments of `rota mount`.
#[derive(Args)]
pub struct Mount {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Subcommand)]
enum Verb {
    /// Test a remote SFTP folder, and save it under a name
    Add {
        /// The name to use with --mount
        name: String,
        /// The SFTP server, and the folder on it
        #[arg(value_name = "USER@HOST:FOLDER")]
        address: String,
        #[arg(long, short = 'p', help = "The SFTP server's port [default: the port that ssh uses]")]
        port: Option<u16>,
        /// A private SSH key without a passphrase [default: the key that ssh uses]
        #[arg(long, short = 'i', value_name = "FILE")]
        key: Option<String>,
        /// Do not let jobs change the files
        #[arg(long)]
        read_only: bool,
        /// Do not test the connection. Use this if only the machines that run jobs can reach the server
        #[arg(long)]
        no_check: bool,
    },
    /// List your remote folders
    List,
    /// Remove a remote folder from your list. Its files are not deleted
    Remove {
        /// The name of the remote folder
        name: String,
    },
}

impl Mount {
    pub fn run(self) -> Status {
        match self.verb {
            Some(Verb::Add { name, address, port, key, read_only, no_check }) => {
                add(RemoteStore { name, address, port, key, read_only }, no_check)?;
            }
            Some(Verb::Remove { name }) => stores::remove(&name)?,
            Some(Verb::List) | None if !self.json => list(),
            Some(Verb::List) | None => {}
        }
        if self.json {
            output::json(&records());
        }
        Ok(0)
    }
}

/// Returns the user's stores, with a warning for each that cannot be read.
fn readable_stores() -> impl Iterator<Item = RemoteStore> {
    stores::names().into_iter().filter_map(|name| {
        RemoteStore::named(&name).inspect_err(|failure| output::warn(PROGRAM_NAME, [failure])).ok()
    })
}

/// Returns the user's stores in their JSON form.
pub fn records() -> Vec<views::json::Mount> {
    let records = readable_stores().map(|store| views::json::Mount {
        variable: store.variable(),
        name: store.name,
        address: store.address,
        port: store.port,
        key: store.key,
        read_only: store.read_only,
    });
    records.collect()
}

/// Saves a store, after connecting to it unless `no_check` is set. Its key's path is made absolute.
pub fn add(mut store: RemoteStore, no_check: bool) -> Result<(), Failure> {
    if let Some(key) = &mut store.key {
        let absolute = folders::expanded(key).canonicalize().or_cannot(|| format!("find the key {key}"))?;
        *key = absolute.display().to_string();
    }
    store.check()?;
    if let Some(other) = stores::names()
        .into_iter()
        .find(|name| RemoteStore { name: name.clone(), ..store.clone() }.variable() == store.variable())
    {
        return Err(Failure::new(Kind::Conflict, format!("you already have a remote folder called {other}"))
            .hint(format!("run `rota mount remove {other}` first")));
    }
    if !no_check {
        store.test_login(std::io::stdin().is_terminal())?;
    }
    store.save()?;
    output::message(
        PROGRAM_NAME,
        format_args!(
            "a job with --mount {} finds the folder at the path in ${}",
            store.name,
            store.variable()
        ),
    );
    Ok(())
}

fn list() {
    let row = |store: RemoteStore| {
        vec![
            store.name.clone(),
            store.address.clone(),
            format!("${}", store.variable()),
            if store.read_only { "read" } else { "read and write" }.into(),
        ]
    };
    match readable_stores().map(row).collect::<Vec<_>>() {
        rows if rows.is_empty() => output::message(
            PROGRAM_NAME,
            "you have no remote folders; run `rota mount add NAME USER@HOST:FOLDER` to add one",
        ),
        rows => output::data(output::table_with_heading(["NAME", "ADDRESS", "IN A JOB", "ACCESS"], rows)),
    }
}
