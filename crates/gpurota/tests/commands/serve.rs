//! Tests starting and reloading the daemon.

use nix::sys::signal::Signal;

use crate::lab::{CONFIG, Lab};

#[test]
fn with_no_configuration_the_first_command_works_as_printed() {
    let mut lab = Lab::stopped();
    lab.start("");
    assert!(lab.ok("cat daemon.log").contains("Jobs are NOT confined (the daemon is not root)"));
    let printed = lab.ok("grep 'rota run' daemon.log");
    assert_ne!(lab.ok(&format!("unset ROTA_SOCKET; cd /; {printed}")), "");
    let ran = lab
        .run("sbatch -W -p study -A anything -o log --wrap 'echo $SLURM_JOB_PARTITION' >/dev/null; cat log");
    assert_eq!(
        (ran.out.as_str(), ran.err.as_str()),
        ("gpu\n", "sbatch: warning: no partitions are configured, so study means gpu\n")
    );
}

#[test]
fn sighup_reloads_and_a_wrong_file_changes_nothing() {
    let lab = Lab::new();
    lab.write("rota.toml", format!("{CONFIG}[[partitions]]\nname = \"short\"\nmax_time = \"1h\"\n"));
    lab.signal_daemon(Signal::SIGHUP);
    lab.until("sinfo -h -o %R | grep -x short");
    lab.write("rota.toml", "[[partitions]]\nname = \"long\"\nmax_tiem = \"9d\"\n");
    lab.signal_daemon(Signal::SIGHUP);
    lab.until("grep 'rota.toml:3: unknown key' daemon.log && grep 'did you mean max_time' daemon.log");
    assert_eq!(lab.ok("sinfo -h -o %R"), "short");
    lab.refused("rota serve --config rota.toml", "rota.toml:3");
}

#[test]
fn a_second_daemon_needs_its_own_state_and_socket() {
    let lab = Lab::new();
    lab.refused("rota serve", "another daemon is using");
    lab.refused("rota serve --state other", "another daemon is listening");
    lab.ok("rota status");
}

#[test]
fn without_a_daemon_tools_hear_that_they_may_try_again() {
    let lab = Lab::stopped();
    lab.refused("squeue", "Unable to contact slurm controller");
    lab.refused("rota status", "start one with `rota serve`");
}

#[test]
fn link_replaces_nothing_that_it_did_not_make() {
    let lab = Lab::stopped();
    lab.write("slurm/sbatch", "real");
    lab.refused("rota link slurm", "already has sbatch");
    assert_eq!(lab.ok("ls slurm; cat slurm/sbatch"), "sbatch\nreal");
    lab.ok("rota link bin");
}
