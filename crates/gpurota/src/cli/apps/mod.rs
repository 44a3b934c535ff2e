//! Implements `rota notebook` and `rota app`.

mod link;
mod start;
mod watch;

use clap::{Args, Subcommand};
use cli_core::app::Catalogue;
use cli_core::records::TypedJob;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::{excerpt, join};
use model::{Failure, JobId, JobView, Kind};
use protocol::app::AppShare;
use protocol::{Client, JobAction, Request};
use views::json::{self, AvailableApp};
use views::words;

#[cfg(target_os = "linux")]
pub use self::link::await_link;
pub use self::link::{LinkFlags, show_link_when_ready};
use self::start::Start;
#[cfg(target_os = "linux")]
pub use self::start::find_or_queue;
pub use self::watch::{WATCH_VERB, confirm_stop};
use crate::cli::interactive::session;

/// The arguments of `rota notebook`.
#[derive(Args)]
pub struct Notebook {
    /// Use the Jupyter Notebook interface instead of JupyterLab
    #[arg(long)]
    classic: bool,
    #[command(flatten)]
    start: Start,
}

impl From<Notebook> for App {
    fn from(Notebook { classic, start }: Notebook) -> Self {
        Self {
            verb: Some(Verb::Start { app: if classic { "notebook" } else { "jupyterlab" }.into(), start }),
            json: false,
        }
    }
}

/// The arguments of `rota app`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct App {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
enum Verb {
    /// Start an app in a job, or reconnect to it, and print its link
    Start {
        /// jupyterlab, notebook, code-server, tensorboard, or another app from `rota app list`
        app: String,
        #[command(flatten)]
        start: Start,
    },
    /// List your apps, and the apps that you can start
    List {
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// Get the link to your app, or to an app that is shared with you
    Open {
        /// The app's name or job id [default: your only app]
        app: Option<String>,
        #[command(flatten)]
        link_flags: LinkFlags,
    },
    /// Stop an app, and free its GPU
    Stop {
        /// The app's name or job id [default: your only app]
        app: Option<String>,
    },
    /// Let a colleague open your app, with their own link
    Share {
        /// The app's name or job id
        app: String,
        /// The colleague's user name
        user: String,
    },
    /// Stop sharing your app, and disconnect the colleague
    Unshare {
        /// The app's name or job id
        app: String,
        /// The colleague's user name
        user: String,
    },
    #[command(hide = true, name = WATCH_VERB)]
    Watch { job: u32 },
}

impl App {
    /// Returns the flags that say how the link is given, if the command gives one.
    pub fn link_flags(&mut self) -> Option<&mut LinkFlags> {
        match self.verb.as_mut()? {
            Verb::Start { start, .. } => Some(&mut start.link_flags),
            Verb::Open { link_flags, .. } => Some(link_flags),
            _ => None,
        }
    }

    pub fn run(self) -> Status {
        match self.verb.unwrap_or(Verb::List { json: self.json }) {
            Verb::Start { app, start } => start.run(&app),
            Verb::List { json } => list(json),
            Verb::Open { app, link_flags } => {
                let mut client = Client::connect()?;
                if let Some(name) = &app
                    && let Some(share) = shared_with_me(&mut client, name)?
                {
                    let message =
                        format!("this link to {}'s {} is only for you", share.owner.name, share.app);
                    link_flags.show_with(&link::await_shared_link(&share)?, &message)?;
                    return Ok(0);
                }
                let view = find(&mut client, app)?;
                link_flags.give_link(client, &view, false)
            }
            Verb::Stop { app } => {
                let mut client = Client::connect()?;
                let job = find(&mut client, app)?.job;
                stop(&mut client, job.id)
            }
            Verb::Share { app, user } => share(app, user, true),
            Verb::Unshare { app, user } => share(app, user, false),
            Verb::Watch { job } => watch::for_tunnel(JobId(job)),
        }
    }
}

fn stop(client: &mut Client, job: JobId) -> Status {
    if let Some((_, failure)) = client.control(vec![job.into()], JobAction::Cancel)?.pop() {
        return Err(failure);
    }
    output::message(PROGRAM_NAME, format_args!("stopping job {job}"));
    Ok(0)
}

/// Lets a colleague open one of the user's apps, or without `is_shared` withdraws that.
fn share(app: String, user: String, is_shared: bool) -> Status {
    let mut client = Client::connect()?;
    let job = find(&mut client, Some(app))?.job.id;
    client.execute(Request::ShareApp { job, user: user.clone(), is_shared })?;
    let message = if is_shared {
        format!(
            "{user} can now run `rota app open {job}` to get their own link; run `rota app unshare {job} \
             {user}` to stop sharing.\n      Everything they do in the app runs as you, with access to your \
             files."
        )
    } else {
        format!("job {job} is no longer shared with {user}")
    };
    output::message(PROGRAM_NAME, message);
    Ok(0)
}

/// Returns the share, if someone has shared the app with this job id with the user.
fn shared_with_me(client: &mut Client, job: &str) -> Result<Option<AppShare>, Failure> {
    let me = protocol::socket::own_uid();
    Ok(client
        .app_shares()?
        .into_iter()
        .find(|share| share.colleague.uid == me && share.job.to_string() == job))
}

/// Finds one of the user's apps by its name or its job's id, or else their only app.
fn find(client: &mut Client, named: Option<String>) -> Result<JobView, Failure> {
    let named = match named {
        Some(latest) if latest == "@" => Some(TypedJob::or_latest(None, client)?.to_string()),
        named => named,
    };
    let mut found = session::own_jobs(client, |job| {
        job.is_app() && named.iter().all(|name| *name == job.spec.name || *name == job.id.to_string())
    })?;
    // `rota notebook` starts JupyterLab, so users call that app "notebook" too.
    if found.is_empty() && named.as_deref() == Some("notebook") {
        return find(client, Some("jupyterlab".into()));
    }
    let refuse = |message: String| {
        Err(Failure::new(Kind::NoSuchJob, message).hint("run `rota app list` to list your apps"))
    };
    match (found.len(), named) {
        (1, _) => Ok(found.remove(0)),
        (0, None) => refuse("you have no app".into()),
        (0, Some(name)) => refuse(format!("you have no app {}", excerpt(&name))),
        _ => refuse(format!(
            "you have several apps, so add a name or a job id: {}",
            join(found.iter().map(|view| format!("{} ({})", view.job.id, view.job.spec.name)), ", ")
        )),
    }
}

/// The user's apps, and the apps that can be started.
pub struct Listing {
    own: Vec<JobView>,
    available: Vec<AvailableApp>,
    shares: Vec<AppShare>,
}

impl Listing {
    /// Asks the daemon for the user's apps, and warns about each app whose definition cannot be read.
    pub fn fetch() -> Result<Self, Failure> {
        let mut client = Client::connect()?;
        let own = session::own_jobs(&mut client, |job| job.is_app())?;
        let catalogue = Catalogue::of(&client.outline()?.site.apps);
        let mut available = Vec::new();
        for name in catalogue.names() {
            match catalogue.get(name) {
                Ok(app) => available.push(AvailableApp { name: name.into(), description: app.description }),
                Err(failure) => output::warn(PROGRAM_NAME, [failure]),
            }
        }
        Ok(Self { own, available, shares: client.app_shares()? })
    }
}

impl From<Listing> for json::AppList {
    fn from(listing: Listing) -> Self {
        let clock = output::clock();
        let yours = listing.own.iter().map(|view| json::Job::new(view, &clock)).collect();
        Self {
            yours,
            available: listing.available,
            shares: listing.shares.into_iter().map(Into::into).collect(),
        }
    }
}

fn list(as_json: bool) -> Status {
    let listing = Listing::fetch()?;
    if as_json {
        output::json(&json::AppList::from(listing));
        return Ok(0);
    }
    let Listing { own: views, available, shares } = listing;
    let row = |view @ JobView { job, .. }: &JobView| {
        let state = words::state(job).into();
        let detail = words::detail(view, &output::clock());
        vec![
            job.id.to_string(),
            job.spec.name.clone(),
            state,
            words::gpus_briefly(job),
            detail,
            job.spec.work_dir.clone(),
        ]
    };
    if !views.is_empty() {
        output::line(output::table_with_heading(
            ["JOB", "APP", "STATE", "GPUS", "DETAIL", "FOLDER"],
            views.iter().map(row),
        ));
    }
    if !shares.is_empty() {
        let row =
            |share: AppShare| vec![share.job.to_string(), share.app, share.owner.name, share.colleague.name];
        output::line(output::table_with_heading(
            ["JOB", "APP", "OWNER", "SHARED WITH"],
            shares.into_iter().map(row),
        ));
    }
    output::data(output::table_with_heading(
        ["TO START", "WHAT"],
        available.into_iter().map(|app| vec![app.name, app.description]),
    ));
    Ok(0)
}
