//! Runs an sshd as the user inside a job, for one connection that arrives on standard input.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cli_core::{Status, users};
use model::text::join;
use model::{Bytes, Environment, Failure, Kind, OrFail};
use user_env::folders;
use user_env::tools::find_on_path;

/// The hidden verb that the proxy runs in a job of Slurm's.
pub const SSHD_VERB: &str = "job-sshd";

/// Runs sshd in a job of Slurm's. This process stays alive beside it, because sshd wipes the variables by
/// which the job knows that it is in use.
pub fn serve_in_job() -> Status {
    let belongs_to_job = |name: &String| {
        ["SLURM_", "CUDA_", "ROCR_", "HIP_", "GPU_DEVICE_"].iter().any(|start| name.starts_with(start))
            || ["PATH", "TMPDIR", protocol::socket::SOCKET_VARIABLE].contains(&name.as_str())
    };
    let mut variables = protocol::inherited_process_settings(&model::Export::default(), None).environment;
    slurm_compat::variables::remove_task_variables(&mut variables);
    // The variables of this one step would keep an srun in the session from using the whole job.
    let steers_srun = |name: &String| {
        ["TASK_PID", "NNODES", "CPU_BIND", "SRUN", "MPI", "UNBUFFERED"].iter().any(|part| name.contains(part))
    };
    variables.retain(|name, _| belongs_to_job(name) && !steers_srun(name));
    let command =
        sshd_command(&sshd()?, &host_key(&folders::private("ssh")?)?, &users::own_name(), &variables);
    Command::new(command[0].as_os_str())
        .args(command[1..].iter().map(Bytes::as_os_str))
        .status()
        .map(|_| 0)
        .or_cannot(|| "run sshd")
}

/// Returns the path of this machine's sshd.
pub(super) fn sshd() -> Result<PathBuf, Failure> {
    let found = find_on_path(
        "sshd",
        &Environment::new(),
        ["/usr/sbin", "/usr/local/sbin", "/sbin", "/usr/bin"].map(PathBuf::from),
    );
    found.ok_or_else(|| {
        Failure::new(Kind::Unsupported, "the SSH server (sshd) is not installed on this machine")
            .hint("ask an administrator to install the OpenSSH server")
    })
}

/// Returns the path of the user's host key in `folder`, and generates the key if it is missing.
pub(super) fn host_key(folder: &Path) -> Result<PathBuf, Failure> {
    let key = folder.join("host_key");
    let action = || format!("create an SSH host key in {}", folder.display());
    if !key.exists() {
        let mut keygen = Command::new("ssh-keygen");
        keygen
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(&key)
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        keygen.status().and_then(|_| key.metadata()).or_cannot(action)?;
    }
    Ok(key)
}

/// Returns the command line of an sshd that serves one connection on its standard streams, and gives the
/// session these variables.
pub(super) fn sshd_command(sshd: &Path, key: &Path, user: &str, variables: &Environment) -> Vec<Bytes> {
    // Older releases of sshd cannot escape quotes, backslashes or control characters.
    let is_plain =
        |value: &Bytes| !value.0.iter().any(|byte| byte.is_ascii_control() || b"\"\\".contains(byte));
    let variables = variables
        .iter()
        .filter(|(_, value)| is_plain(value))
        .map(|(name, value)| format!("\"{name}={}\"", value.lossy()));
    let settings = [
        // Only this process can reach this sshd, and the server's own sshd has checked who started this
        // process. So any key will do, and logins by password, certificate or opkssh need no authorized_keys.
        "AuthorizedKeysCommand /bin/echo %t %k".into(),
        format!("AuthorizedKeysCommandUser {user}"),
        "AuthorizedKeysFile none".into(),
        "AuthenticationMethods publickey".into(),
        "UsePAM no".into(),
        "LogLevel FATAL".into(),
        "PrintMotd no".into(),
        "PrintLastLog no".into(),
        "AcceptEnv LANG LC_*".into(),
        "X11Forwarding yes".into(),
        "Subsystem sftp internal-sftp".into(),
        // A laptop that went to sleep must not keep the job.
        "ClientAliveInterval 60".into(),
        format!("SetEnv {}", join(variables, " ")),
    ];
    let path = |path: &Path| Bytes::from(path.as_os_str().to_owned());
    let start =
        [path(sshd), "-i".into(), "-e".into(), "-f".into(), "/dev/null".into(), "-h".into(), path(key)];
    start
        .into_iter()
        .chain(settings.into_iter().flat_map(|setting: String| ["-o".into(), setting.into()]))
        .collect()
}
