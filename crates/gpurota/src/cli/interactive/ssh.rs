//! Implements SSH into a job: `rota ssh-config`, and the command that its block runs on the server.
//!
//! The user's own connection to the server carries a second one, to an sshd that runs as the user in a step
//! of the job.

use std::fs::File;
use std::os::unix::process::CommandExt;

use clap::Args;
use cli_core::follow::Follower;
use cli_core::interactive::{self, AttachedJob, StepInvocation};
use cli_core::resources::Resources;
use cli_core::signals::Signals;
use cli_core::{PROGRAM_NAME, Status, environment, output, remote, submit, users};
use model::text::{excerpt, join};
use model::{
    ClusterStatus, Failure, Job, JobMode, JobRef, JobView, Kind, OrFail, Purpose, ResourceRequest, Submission,
};
use protocol::Client;
use protocol::supervisor::StepRole;
use slurm_compat::job::JobOptions;
use user_env::folders;

use super::session;
use super::sshd::{SSHD_VERB, host_key, sshd, sshd_command};
use crate::cli::jobs::run;

/// The hidden verb that the block's `ProxyCommand` runs on the server.
pub const PROXY_VERB: &str = "ssh-proxy";

/// The arguments of `rota ssh-config`.
#[derive(Args)]
pub struct SshConfig {
    /// A name for this entry in ~/.ssh/config. With --name big, you connect with `ssh big.lab`, where "lab"
    /// is your lab's name in Rota. To have entries for jobs of different sizes, give each entry its own name
    #[arg(long, default_value = "gpu")]
    name: String,
    /// The address that you give to ssh when you log in from your own computer, such as ada@gpu.example.org
    /// [default: the value of --host, or else YOUR_USER@THIS_MACHINE]
    #[arg(long, value_name = "DESTINATION")]
    via: Option<String>,
    #[command(flatten)]
    resources: Resources,
}

impl SshConfig {
    pub fn run(self) -> Status {
        let mut client = Client::connect()?;
        let user = users::own_name();
        let cluster = client.cluster()?;
        if !self.name.starts_with(char::is_alphabetic) || self.name.contains('.') {
            return Err(Failure::new(
                Kind::Input,
                format!("{} is not a valid name for a Host entry in ~/.ssh/config", excerpt(&self.name)),
            )
            .hint("start the name with a letter, and do not use a dot"));
        }
        let name = self.name.to_lowercase();
        let site = cluster.site.name.to_lowercase();
        match client.dry_run(allocation(&name, self.resources.clone(), &cluster)?) {
            // The booking can be made later.
            Err(failure) if failure.kind == Kind::NoSuchBooking && cluster.site.has_many_nodes() => {}
            tried => drop(tried?),
        }
        sshd()?;
        let via = self
            .via
            .or(remote::called_as().map(String::from))
            .unwrap_or(format!("{user}@{}", cluster.site.node_named(&cluster.here).host));
        let socket = protocol::socket::from_environment()
            .map(|path| format!("{}={}", protocol::socket::SOCKET_VARIABLE, path.display()));
        let rota = protocol::current_program()?.display().to_string();
        let words: Vec<String> = socket
            .into_iter()
            .flat_map(|socket| ["env".into(), socket])
            .chain([rota, PROXY_VERB.into()])
            .collect();
        let flags = self.resources.flags();
        // Only plain words are allowed, since no quoting means the same to every laptop's shell and then to
        // the server's.
        let is_plain = |word: &&String| word.chars().all(|c| c.is_alphanumeric() || "_-+.,:/@=".contains(c));
        if let Some(word) =
            words.iter().chain(&flags).chain([&via, &name, &user]).find(|word| !is_plain(word))
        {
            return Err(Failure::new(
                Kind::Input,
                format!("'{}' cannot be used in an SSH configuration", excerpt(word)),
            )
            .hint("use a name without spaces or punctuation"));
        }
        let jobs = join((1..=9).map(|digit| format!("{digit}*.{site}")), " ");
        let command = join(words.iter().chain([&"%n".into()]).chain(&flags), " ");
        output::line(format_args!(
            "\n\
             # `ssh {name}.{site}` connects to your job or starts a new one, and `ssh 123.{site}` connects \
             to job 123.\n\
             Host {name}.{site} {jobs}\n    User {user}\n    ProxyCommand ssh -T -o ClearAllForwardings=yes \
             {via} {command}\n    # The job's host key first arrives through that verified connection, and \
             must not change later.\n    HostKeyAlias rota.{user}.{site}\n    StrictHostKeyChecking \
             accept-new\n    ServerAliveInterval 30"
        ));
        output::message(
            PROGRAM_NAME,
            "add this to ~/.ssh/config on your own computer; that computer needs an SSH key, and any key \
             works",
        );
        Ok(0)
    }
}

#[derive(Args)]
pub struct SshProxy {
    /// Such as gpu.lab or 123.lab
    destination: String,
    #[command(flatten)]
    resources: Resources,
}

impl SshProxy {
    pub fn run(self) -> Status {
        let name = self.destination.split('.').next().unwrap_or_default().to_lowercase();
        let mut client = Client::connect()?;
        let sshd = sshd()?;
        let folder = folders::private("ssh")?;
        // Editors open several connections at once, which must share one job and one key.
        let lock =
            File::create(folder.join("lock")).or_cannot(|| format!("write in {}", folder.display()))?;
        let _ = lock.lock();
        let key = host_key(&folder)?;
        let cluster = client.cluster()?;
        let view = if name.starts_with(|c: char| c.is_ascii_digit()) {
            session::named_job(&mut client, &name.parse::<JobRef>()?)?
        } else {
            find_or_allocate(&mut client, &name, self.resources, &cluster)?
        };
        drop(lock);
        if let Some(host) = session::supervisor_host(view.job.nodes().next(), &cluster)? {
            return host.exec_rota(&[PROXY_VERB.into(), view.job.id.to_string().into()], true);
        }

        let mut signals = Signals::catch(&interactive::SIGNALS)?;
        let view = session::await_launch(
            &mut Follower::new(client, view.job.reference(), false, PROGRAM_NAME),
            &mut signals,
        )?;
        if view.job.ending().is_some() {
            return Err(session::ended_failure(&view));
        }
        if !view.job.backend.has_supervisor() {
            let mut srun = interactive::through_slurm::srun(&view.job, "ssh")?;
            return Err(srun
                .args(["--unbuffered", "--chdir=/"])
                .arg(protocol::current_program()?)
                .arg(SSHD_VERB)
                .exec())
            .or_cannot(|| "run srun");
        }
        let mut attached = AttachedJob::to(&view.job.reference())?;
        let mut variables = attached.description.variables.clone();
        slurm_compat::variables::remove_task_variables(&mut variables);
        slurm_compat::variables::frameworks::add_defaults(&mut variables);
        // The server's own sshd knows the site's PATH, and `srun` is usually beside this program.
        let path = environment::variable("PATH").unwrap_or("/usr/bin:/bin".into());
        let beside = protocol::current_program()?.with_file_name("");
        variables.insert("PATH".into(), format!("{path}:{}", beside.display()).into());
        variables.insert(
            protocol::supervisor::SOCKET_VARIABLE.into(),
            Client::connect()?.supervisor_socket(view.job.id)?.into_os_string().into(),
        );
        let mut options = JobOptions::default();
        options.spec.name = "ssh".into();
        options.spec.work_dir = "/".into();
        let command = sshd_command(&sshd, &key, &view.job.owner.name, &variables);
        let request = StepInvocation {
            program_name: PROGRAM_NAME,
            role: StepRole::Shared,
            options: &options,
            command,
            terminal: false,
            has_whole_job: true,
            is_session: true,
        };
        attached.run_step(&request, &mut signals).map(|_| 0)
    }
}

/// Returns the user's job for the SSH block of this name, and submits one if there is none.
fn find_or_allocate(
    client: &mut Client,
    name: &str,
    resources: Resources,
    cluster: &ClusterStatus,
) -> Result<JobView, Failure> {
    let submission = allocation(name, resources, cluster)?;
    let is_for_this_block = |job: &Job| {
        matches!(job.spec.purpose, Some(Purpose::Ssh { .. })) && job.spec.name == submission.spec.name
    };
    if let Some(view) = session::own_jobs(client, is_for_this_block)?.pop() {
        if view.job.spec.submit_line != submission.spec.submit_line {
            let id = view.job.id;
            output::message(
                PROGRAM_NAME,
                format_args!(
                    "connecting to job {id}, which was started with different options; to use the new \
                     options, run `rota cancel {id}` and connect again"
                ),
            );
        }
        return Ok(view);
    }
    let view = submit::send(client, submission, &JobOptions::default(), PROGRAM_NAME)?.view;
    if view.job.is_running() {
        run::describe(&view);
    }
    Ok(view)
}

/// Builds the submission of a job that only holds resources for SSH connections.
fn allocation(name: &str, resources: Resources, cluster: &ClusterStatus) -> Result<Submission, Failure> {
    let mut spec = submit::submission(&JobOptions::default(), &format!("ssh-{name}"), None, Vec::new())?.spec;
    let mut request = ResourceRequest::default();
    resources.apply(&mut request);
    session::apply_defaults(&mut request, true, cluster);
    spec.request = request;
    spec.mode = JobMode::Allocation;
    spec.purpose = Some(Purpose::Ssh { linger: cluster.site.apps.ssh_linger });
    Ok(Submission { spec, ..Submission::default() })
}
