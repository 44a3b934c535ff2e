//! Tests starting and reloading the daemon.

use nix::sys::signal::Signal;

use crate::lab::{CONFIG, Lab};

#[test]
fn with_no_configuration_the_first_command_works_as_printed() {
    let mut lab = Lab::stopped();
    lab.start("");
    assert!(
        lab.ok("cat daemon.log").contains("Jobs are NOT confined (the Rota daemon does not run as root)")
    );
    let printed = lab.ok("grep 'rota run' daemon.log");
    assert_ne!(lab.ok(&format!("unset ROTA_SOCKET; cd /; {printed}")), "");
    let ran = lab
        .run("sbatch -W -p study -A anything -o log --wrap 'echo $SLURM_JOB_PARTITION' >/dev/null; cat log");
    assert_eq!(
        (ran.out.as_str(), ran.err.as_str()),
        ("gpu\n", "sbatch: warning: there is no partition study here, so the job uses partition gpu\n")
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
fn a_change_that_is_not_in_use_fails_the_reload_and_the_doctor() {
    let lab = Lab::new();
    let finding = || {
        let findings = lab.json("rota doctor --no-jobs --json || true");
        let mut all = findings.as_array().unwrap().iter();
        all.rfind(|finding| finding["subject"] == "configuration").unwrap().to_string()
    };
    let old = "Rota still uses the old configuration";
    assert!(!finding().contains(old));

    lab.write("rota.toml", format!("{CONFIG}[[partitions]]\nname = 'long'\nmax_tiem = '9d'\n"));
    lab.refused("rota serve --reload", "did you mean max_time");
    assert!(finding().contains(old) && finding().contains("unknown key `max_tiem`"), "{}", finding());

    lab.write("rota.toml", format!("engine = 'slurm'\n{CONFIG}"));
    lab.refused("rota serve --reload", "`engine` in the configuration can't be changed");
    assert!(finding().contains("systemctl restart rota"), "{}", finding());

    lab.write("rota.toml", format!("{CONFIG}[[partitions]]\nname = 'long'\n"));
    assert!(finding().contains("systemctl reload rota"), "{}", finding());
    assert!(lab.ok("rota serve --reload 2>&1").contains("has reloaded its configuration"));
    assert_eq!(lab.ok("sinfo -h -o %R"), "long");
    assert!(!finding().contains(old), "{}", finding());
}

#[test]
fn the_check_shows_what_is_turned_off_and_what_waits_for_a_machine() {
    let lab = Lab::new();
    lab.write(
        "new.toml",
        "queue.enabled = false\nguard.modes = { nod3 = 'watch' }\n\
         [bookings]\nenabled = false\nkept = [{ node = 'nod3', for = ['root'] }]\n",
    );
    let shown = lab.ok("rota serve --check --config new.toml 2>&1 | tr -s ' '");
    for expected in [
        "new.toml:2: no machine called nod3 has joined",
        "Queue turned off",
        "Bookings turned off",
        "Not joined nod3: only root may book the GPUs",
        "Not joined nod3: `modes` under [guard] sets it to watch",
    ] {
        assert!(shown.contains(expected), "{shown}");
    }
    assert!(!shown.contains("Booking rule"), "{shown}");
    lab.ok("rota serve --check --config new.toml");

    lab.write("new.toml", "bookings.longest = '2d'\n");
    let shown = lab.ok("rota serve --check --config new.toml");
    assert!(shown.contains("at most 2d (as long as the longest booking allowed)"), "{shown}");
}

#[test]
fn without_a_queue_the_doctor_says_once_how_to_book() {
    let mut lab = Lab::stopped();
    lab.write("rota.toml", CONFIG.replace("queue = { ", "queue = { enabled = false, "));
    lab.start("--config rota.toml");
    let said = lab.ok("rota doctor 2>&1 || true");
    assert_eq!(said.matches("rota book --gpus 1 --for 15m").count(), 1, "{said}");
    assert!(!said.lines().any(|line| line.ends_with("found no problems")), "{said}");
}

#[test]
fn a_second_daemon_needs_its_own_state_and_socket() {
    let lab = Lab::new();
    lab.refused("rota serve", "another Rota daemon is using");
    lab.refused("rota serve --state other", "another Rota daemon is listening");
    lab.ok("rota status");
}

#[test]
fn without_a_daemon_tools_hear_that_they_may_try_again() {
    let lab = Lab::stopped();
    lab.refused("squeue", "Unable to contact slurm controller");
    lab.refused("rota status", "run `rota serve` to start the Rota daemon");
    lab.refused("rota status", "save that host with `rota host NAME`");
}

#[test]
fn link_replaces_nothing_that_it_did_not_make() {
    let lab = Lab::stopped();
    lab.write("slurm/sbatch", "real");
    lab.refused("rota link slurm", "already contains sbatch");
    assert_eq!(lab.ok("ls slurm; cat slurm/sbatch"), "sbatch\nreal");
    lab.ok("rota link bin");
}
