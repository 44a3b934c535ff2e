//! Checks that whatever a command can do to a job, a booking, an app or a person, the portal can do too, or
//! that there is a reason why it can't. A new command fails these tests until it is listed here.

use std::fs;
use std::path::Path;

use clap::{Command, CommandFactory};
use protocol::JobAction;

use self::InPortal::{Control, Reason};

/// How the portal stands to one thing that a command does.
#[derive(Clone, Copy)]
enum InPortal {
    /// The template that has the control, and a text by which the control is found there.
    Control(&'static str, &'static str),
    /// The reason why there is no control.
    Reason(&'static str),
}

/// The commands, with their subcommands, that are not about a job, a booking, an app or a person.
const OTHER_SUBJECTS: &str = "admin cluster completions doctor forward host link metrics mount node portal \
    pull push serve simulate software storage workspace";

const COMMANDS: &[(&str, InPortal)] = &[
    // Jobs
    ("run", Control("submit.html", "POST /api/v1/run")),
    ("check", Control("submit.html", "/api/v1/jobs/preview")),
    ("jobs", Control("jobs.html", "data-filter")),
    ("status", Control("now.html", "aria-label=\"GPUs\"")),
    ("top", Control("now.html", "id=\"queue\"")),
    ("show", Control("array.html", "name=\"table\"")),
    ("logs", Control("job.html", "data-log")),
    ("why", Control("job.html", "parts::explanation")),
    ("report", Control("job.html", "class=\"charts\"")),
    ("usage", Control("usage.html", "action=\"/usage\"")),
    ("budget", Control("usage.html", "id=\"budgets\"")),
    ("statement", Control("statements.html", "action=\"/usage/statements\"")),
    ("wait", Control("submit.html", "name=\"notify\"")),
    ("cancel", Control("job.html", "/cancel")),
    ("change", Control("parts.html", "/hasten")),
    ("extend", Control("job.html", "/extend")),
    ("yield", Control("job.html", "/yield")),
    ("retry", Control("job.html", "/retry")),
    ("support", Control("parts.html", "/support")),
    (
        "shell",
        Reason("It is a terminal. In the portal, JupyterLab and code-server have terminals inside a job."),
    ),
    ("ssh-config", Reason("It configures an SSH client on the user's own computer.")),
    // Bookings
    ("book", Control("booking-dialogs.html", "POST /api/v1/bookings\"")),
    ("bookings", Control("calendar.html", "data-slots")),
    ("bookings change", Control("booking-dialogs.html", "/change")),
    ("bookings extend", Control("booking-dialogs.html", "/extend")),
    ("bookings give", Control("booking-dialogs.html", "/give")),
    ("bookings release", Control("parts.html", "/release")),
    ("bookings reclaim", Control("parts.html", "/reclaim")),
    ("bookings rules", Control("calendar.html", "Booking rules")),
    ("bookings export", Control("calendar.html", "/calendar/rota.ics")),
    (
        "bookings adopt",
        Reason("It books the GPUs that a login's processes are on, and the portal has no login."),
    ),
    ("bookings env", Reason("It sets variables in a login's shell.")),
    ("bookings import", Reason("An administrator runs it once, to move a lab's old calendar to Rota.")),
    // Apps
    ("notebook", Control("now.html", "Open a notebook")),
    ("app", Control("apps.html", "id=\"own-apps\"")),
    ("app list", Control("apps.html", "/parts/apps")),
    ("app start", Control("apps.html", "POST /api/v1/apps\"")),
    ("app open", Control("parts.html", "href=\"/apps/")),
    ("app stop", Control("parts.html", ">Stop<")),
    ("app share", Control("apps.html", "/share\"")),
    ("app unshare", Control("private/shares.html", "/unshare")),
    // People
    ("notices", Control("now.html", "/parts/notices")),
    ("motd", Control("layout.html", "id=\"announcements\"")),
    ("keys", Control("account.html", "/parts/keys")),
    ("keys add", Control("private/keys.html", "POST /api/v1/keys\"")),
    ("keys remove", Control("private/keys.html", "/keys/remove")),
    ("keys config", Control("private/keys.html", "keyring.ssh_config")),
    ("keys opkssh", Control("private/keys.html", "opkssh.command()")),
    ("people", Control("people.html", "/parts/people\"")),
    ("people show", Control("private/people.html", "row.facts")),
    ("people ask", Control("signin/join.html", "POST /api/v1/access")),
    ("people invite", Control("private/people-forms.html", "name=\"only_new\"")),
    ("people reinvite", Control("private/people.html", "(\"reinvite\"")),
    ("people add", Control("private/people.html", "opener(row, \"add\"")),
    ("people import", Control("private/people-forms.html", "/people/import\"")),
    ("people confirm", Control("private/people.html", "(\"confirm\"")),
    ("people approve", Control("private/people.html", "(\"approve\"")),
    ("people decline", Control("private/people.html", "opener(row, \"decline\"")),
    ("people renew", Control("private/people.html", "(\"renew\"")),
    ("people change", Control("private/people.html", "opener(row, \"change\"")),
    ("people suspend", Control("private/people.html", "opener(row, \"suspend\"")),
    ("people cancel-jobs", Control("private/people.html", "value=\"cancel_jobs\"")),
    ("people restore", Control("private/people.html", "(\"restore\"")),
    ("people remove", Control("private/people.html", "opener(row, \"remove\"")),
    ("people export", Reason("An export can be larger than a page may be, and is for a program to read.")),
    ("people erase", Reason("It can't be undone, and the rest of the work is done in a terminal too.")),
    ("people role", Control("private/people.html", "opener(row, \"appoint\"")),
    (
        "people provision",
        Reason("The daemon does this by itself after each change, and People shows what failed."),
    ),
    ("people setup", Reason("It changes sshd, which only root may do, and the portal never acts as root.")),
];

/// Lists each action that Slurm's commands can ask for. The `match` does not compile if one is missing.
macro_rules! job_actions {
    ($($action:pat => $in_portal:expr,)*) => {{
        let _is_complete = |action: JobAction| match action { $($action => (),)* };
        [$((stringify!($action), $in_portal),)*]
    }};
}

fn job_actions() -> Vec<(&'static str, InPortal)> {
    job_actions! {
        JobAction::Cancel => Control("array.html", "name=\"waiting\""),
        JobAction::Hold { .. } => Control("job.html", "/hold"),
        JobAction::Release => Control("job.html", "/release"),
        JobAction::Requeue { .. } => Control("job.html", "/requeue"),
        JobAction::Extend(_) => Control("job.html", "/extend"),
        JobAction::Yield => Control("job.html", "/yield"),
        // The page makes the changes that start a job sooner. Any other is made by editing it as a new job.
        JobAction::Edit(_) => Control("parts.html", "/hasten"),
        JobAction::Signal(..) => Reason("Most signals end a program that is not written for them."),
        JobAction::Suspend | JobAction::Resume => Reason("A suspended job keeps its GPUs."),
        JobAction::TestSwap => Reason("It is a part of `rota doctor`, which root runs."),
    }
    .into()
}

/// Returns the names of a command's visible subcommands, and of theirs, such as "bookings give".
fn names_below(command: &Command) -> Vec<String> {
    let mut names = Vec::new();
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        let name = subcommand.get_name();
        names.push(name.to_owned());
        names.extend(names_below(subcommand).into_iter().map(|below| format!("{name} {below}")));
    }
    names
}

#[test]
fn every_command_is_listed() {
    let mut commands = names_below(&super::Cli::command());
    commands.retain(|name| !OTHER_SUBJECTS.split(' ').any(|other| name.split(' ').next() == Some(other)));
    let listed = Vec::from_iter(COMMANDS.iter().map(|(name, _)| name.to_string()));
    let unlisted = Vec::from_iter(commands.iter().filter(|name| !listed.contains(name)));
    assert!(unlisted.is_empty(), "give these a control in the portal, or a reason: {unlisted:?}");
    let gone = Vec::from_iter(listed.iter().filter(|name| !commands.contains(name)));
    assert!(gone.is_empty(), "there are no such commands: {gone:?}");
}

#[test]
fn every_control_is_in_its_template() {
    let templates = Path::new(env!("CARGO_MANIFEST_DIR")).join("../portal/templates");
    for (name, in_portal) in COMMANDS.iter().copied().chain(job_actions()) {
        match in_portal {
            Control(template, text) => {
                let html = fs::read_to_string(templates.join(template)).unwrap();
                assert!(html.contains(text), "{template} has no control for {name}: {text} is missing");
            }
            Reason(reason) => assert!(reason.ends_with('.'), "{name} needs a whole sentence as its reason"),
        }
    }
}
