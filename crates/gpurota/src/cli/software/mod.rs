//! Implements `rota software`, which lists, makes and removes conda environments and venvs.

mod create;
mod exec;
pub mod mount;
pub mod workspace;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;

use clap::{Args, Subcommand};
use cli_core::job_flags::EnvironmentFlags;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::{count, join};
use model::{Environment, Failure, Job, JobView, Kind, Software, SoftwareRules};
use protocol::{Client, JobQuery};
use user_env::environments::{self, EnvironmentKind, InstalledEnvironment};
use user_env::{folders, modules, tools};
use views::json;

pub use self::create::Create;

const PACKAGES_SHOWN: usize = 3;

/// The arguments of `rota software`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct SoftwareArgs {
    /// Show only the software modules (as in `module load`) and environments with this text in their name, or
    /// in the name of one of their packages
    word: Option<String>,
    /// Load these modules before listing the software. Loading a module can make more modules and conda
    /// environments available
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    module: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Subcommand)]
enum Verb {
    /// Create a conda environment or a venv, and add it as a Jupyter kernel
    Create(Create),
    /// Run a command such as `pip install` in an environment, without a job
    Exec {
        /// The command and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        environments: EnvironmentFlags,
    },
    /// Delete one of your environments, and its Jupyter kernel
    Remove {
        /// The environment's name or folder
        name: String,
        /// Do not ask for confirmation. If jobs use the environment, you are still asked (see --force)
        #[arg(long, short = 'y')]
        yes: bool,
        /// Remove the environment without asking, even if jobs use it. Those jobs will fail
        #[arg(long)]
        force: bool,
    },
}

/// Returns the site's rules for software, or the defaults, since these commands work without a daemon too.
pub fn rules() -> SoftwareRules {
    Client::connect()
        .and_then(|mut client| client.outline())
        .map(|cluster| cluster.site.software)
        .unwrap_or_default()
}

/// Returns this process's variables as they are after loading and activating the software.
fn activated(software: &mut Software, rules: &SoftwareRules) -> Result<Environment, Failure> {
    let mut environment = tools::own_environment();
    environments::activate(software, &mut environment, rules)?;
    Ok(environment)
}

/// Returns all conda environments and venvs, with a warning for a kind that cannot be listed.
fn all(environment: &Environment, rules: &SoftwareRules) -> Vec<InstalledEnvironment> {
    let of = |sort: EnvironmentKind| {
        sort.all(environment, rules)
            .inspect_err(|failure| output::warn(PROGRAM_NAME, [failure]))
            .unwrap_or_default()
    };
    [EnvironmentKind::Conda, EnvironmentKind::Venv].into_iter().flat_map(of).collect()
}

/// Returns the name of the flag that selects an environment of this kind.
fn flag(sort: EnvironmentKind) -> &'static str {
    if sort == EnvironmentKind::Conda { "conda" } else { "venv" }
}

impl SoftwareArgs {
    pub fn run(self) -> Status {
        let rules = rules();
        match self.verb {
            None => self.list(&rules),
            Some(Verb::Create(create)) => create.run(&rules),
            Some(Verb::Exec { command, environments }) => exec::run(&command, environments.into(), &rules),
            Some(Verb::Remove { name, yes, force }) => {
                remove(&name, yes, force, &rules)?;
                Ok(0)
            }
        }
    }

    /// Lists the modules and environments, or those whose name or packages contain the search word.
    fn list(self, rules: &SoftwareRules) -> Status {
        let word = self.word.unwrap_or_default().to_lowercase();
        let listing = Listing::search(&word, self.module, rules)?;
        if self.json {
            output::json(&json::SoftwareList::from(listing));
            return Ok(0);
        }
        let Listing { modules: loadable, environments: found, all_names: names } = listing;
        for attempt in user_env::attempts::all().iter().filter(|attempt| attempt.is_incomplete()) {
            let state = attempt.error.as_deref().unwrap_or("it is still being created");
            output::warn(PROGRAM_NAME, [format!("{} is not ready: {state}", attempt.name)]);
        }
        let of_environment = |(found, packages): &(InstalledEnvironment, Vec<String>)| {
            let more =
                packages.len().checked_sub(PACKAGES_SHOWN + 1).map(|more| format!("and {} more", more + 1));
            vec![
                format!("--{}", flag(found.kind)),
                found.name.clone(),
                output::abbreviate_home(&found.path),
                join(packages.iter().take(PACKAGES_SHOWN).cloned().chain(more), ", "),
            ]
        };
        let rows: Vec<Vec<String>> = found
            .iter()
            .map(of_environment)
            .chain(loadable.into_iter().map(|name| vec!["--module".into(), name]))
            .collect();
        match (rows.is_empty(), model::text::nearest(&word, names.iter().map(String::as_str))) {
            (false, _) => output::data(output::table_with_heading(
                ["FLAG", "NAME", "FOLDER", if word.is_empty() { "" } else { "HAS" }],
                rows,
            )),
            (true, _) if word.is_empty() => output::message(
                PROGRAM_NAME,
                "there are no modules, conda environments or venvs; run `rota software create NAME` to \
                 create an environment",
            ),
            (true, best) => {
                let failure = Failure::new(
                    Kind::NotFound,
                    format!(
                        "no module, environment or package has '{}' in its name",
                        model::text::excerpt(&word)
                    ),
                );
                return Err(Failure { hint: best.map(|best| format!("did you mean {best}?")), ..failure });
            }
        }
        Ok(0)
    }
}

/// The modules and environments that a search has found.
pub struct Listing {
    modules: Vec<String>,
    /// Each environment comes with those of its packages that match the search.
    environments: Vec<(InstalledEnvironment, Vec<String>)>,
    /// The names of everything that there is, from which a misspelt search gets its suggestion.
    all_names: Vec<String>,
}

impl Listing {
    /// Finds what has `word` in its name or in a package's name, after loading the modules in `load_first`.
    pub fn search(word: &str, load_first: Vec<String>, rules: &SoftwareRules) -> Result<Self, Failure> {
        let environment = activated(&mut Software { modules: load_first, ..Software::default() }, rules)?;
        let word = word.to_lowercase();
        let has_word = |text: &String| text.to_lowercase().contains(&word);
        let mut modules = modules::available(&environment)?;
        let mut all_names: Vec<String> =
            modules.iter().map(|name| name.split('/').next().unwrap_or(name).into()).collect();
        modules.retain(has_word);
        let mut environments = Vec::new();
        for found in all(&environment, rules) {
            let mut packages = if word.is_empty() { Vec::new() } else { found.packages() };
            packages.retain(has_word);
            all_names.push(found.name.clone());
            if has_word(&found.name) || !packages.is_empty() {
                environments.push((found, packages));
            }
        }
        Ok(Self { modules, environments, all_names })
    }
}

impl From<Listing> for json::SoftwareList {
    fn from(listing: Listing) -> Self {
        let mut incomplete = user_env::attempts::all();
        incomplete.retain(user_env::attempts::Attempt::is_incomplete);
        let environments = listing.environments.into_iter().map(|(found, packages)| json::Environment {
            kind: flag(found.kind).into(),
            path: found.path.to_string_lossy().into(),
            yours: found.can_be_removed().is_ok(),
            ready: incomplete.iter().all(|attempt| attempt.name != found.name),
            name: found.name,
            packages,
        });
        Self { modules: listing.modules, environments: environments.collect() }
    }
}

/// Returns the waiting and running jobs that need the environment in this folder. They may be other people's.
fn jobs_using(folder: &Path) -> Result<Vec<Job>, Failure> {
    // Without a daemon there is nobody to ask, so no job is known.
    let Ok(mut client) = Client::connect() else { return Ok(Vec::new()) };
    let mut jobs = Vec::new();
    let real = folder.canonicalize().ok();
    client.pages_of_jobs(JobQuery::default(), |page| {
        for JobView { job, .. } in page {
            let spec = &job.spec;
            let is_own = job.owner.uid == protocol::socket::own_uid();
            // Another user's path is only compared, since it could lead to a file system that hangs.
            let is_this_folder = |used: &String| {
                Path::new(used) == folder || is_own && Path::new(used).canonicalize().ok() == real
            };
            let used = spec.environments.iter().map(|used| &used.folder);
            if used.chain(&spec.software.venv).chain(&spec.software.conda).any(is_this_folder) {
                jobs.push(job);
            }
        }
    })?;
    Ok(jobs)
}

/// Asks whether to remove an environment although these jobs use it.
fn confirm_despite(jobs: &[Job], found: &InstalledEnvironment, force: bool) -> Result<(), Failure> {
    let labels = join(jobs.iter().map(Job::label), ", ");
    let in_use = format!(
        "{} is in use by {}: {}",
        found.name,
        count(jobs.len(), "job"),
        model::text::excerpt(&labels)
    );
    if !force && !std::io::stdin().is_terminal() {
        return Err(Failure::new(Kind::Busy, in_use).hint(
            "wait for the jobs or cancel them; or add --force to remove the environment anyway, which makes \
             the jobs fail",
        ));
    }
    output::warn(PROGRAM_NAME, [in_use]);
    output::confirm(force, &format!("Remove {} anyway? The jobs will fail.", found.path.display()))
}

/// Removes an environment by its name or folder. `yes` skips the question, and `force` removes it even if
/// jobs use it.
pub fn remove(name: &str, yes: bool, force: bool, rules: &SoftwareRules) -> Result<(), Failure> {
    let all = all(&tools::own_environment(), rules);
    let path = folders::expanded(name);
    let found =
        match all.iter().filter(|found| found.name == name || found.path == path).collect::<Vec<_>>()[..] {
            [only] => only,
            [] => {
                return Err(folders::unknown_name_failure(
                    "environment",
                    name,
                    &all.iter().map(|found| found.name.clone()).collect::<Vec<_>>(),
                    "run `rota software` to list the environments",
                ));
            }
            ref several => {
                let hint = format!(
                    "give the environment's folder instead of its name: {}",
                    join(several.iter().map(|found| found.path.display()), " or ")
                );
                return Err(Failure::new(
                    Kind::Input,
                    format!("both a conda environment and a venv are called {name}"),
                )
                .hint(hint));
            }
        };
    found.can_be_removed()?;
    match &jobs_using(&found.path)?[..] {
        [] => {
            output::confirm(yes || force, &format!("Remove {} and everything in it?", found.path.display()))?
        }
        jobs => confirm_despite(jobs, found, force)?,
    }
    found.remove()?;
    user_env::attempts::forget(&found.name);
    output::message(PROGRAM_NAME, format_args!("removed {}", found.path.display()));
    Ok(())
}
