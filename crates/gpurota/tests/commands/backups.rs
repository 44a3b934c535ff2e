//! Tests the rotation of backups, and what `rota doctor` says about the latest.

use nix::sys::signal::Signal;

use crate::lab::Lab;

/// Makes a backup in the folder `nightly`, and returns its path.
fn back_up(lab: &Lab, keep: u32) -> String {
    let said = lab.ok(&format!("rota admin backup --keep {keep} nightly 2>&1"));
    let path = said.split_whitespace().find(|word| word.contains("/nightly/rota-")).unwrap();
    path[path.find("nightly/").unwrap()..].into()
}

#[track_caller]
fn assert_files(lab: &Lab, expected: &[&str]) {
    let mut expected = expected.to_vec();
    expected.sort();
    assert_eq!(lab.ok("find nightly -mindepth 1 | LC_ALL=C sort"), expected.join("\n"));
}

#[test]
fn rotation_keeps_the_newest_and_removes_only_its_own_files() {
    let lab = Lab::new();
    let oldest = back_up(&lab, 2);
    assert_eq!(lab.ok(&format!("stat -c %a nightly {oldest} | xargs")), "700 600");
    // Each of these is a true backup of this store, under a name that rotation could have chosen.
    let (copy, by_hand) = ("nightly/rota-2001-01-01-000000.db", "nightly/rota-2002-01-01-000000.db");
    lab.ok(&format!("cp -p {oldest} {copy} && rota admin backup {by_hand}"));
    lab.ok("rota admin backup --keep 1 weekly");

    let overwritten = back_up(&lab, 2);
    assert_files(&lab, &[copy, by_hand, &oldest, &overwritten]);
    let third = back_up(&lab, 2);
    assert_files(&lab, &[copy, by_hand, &overwritten, &third]);

    lab.ok(&format!("echo my notes >{overwritten}"));
    let newest = back_up(&lab, 1);
    assert_files(&lab, &[copy, by_hand, &overwritten, &newest]);
    assert_eq!(lab.ok("ls weekly | wc -l"), "1");

    lab.ok("echo nonsense >.local/state/rota/store/backups.json");
    let after_the_loss = back_up(&lab, 1);
    assert_files(&lab, &[copy, by_hand, &overwritten, &newest, &after_the_loss]);

    lab.refused("rota admin backup --keep 0 nightly", "--keep");
    lab.refused("rota admin backup --keep 1 rota.toml", "this path is a file, and --keep needs a folder");
}

#[test]
fn a_damaged_or_emptied_store_costs_no_backup() {
    let mut lab = Lab::new();
    lab.ok("sbatch --hold --wrap true");
    let good = back_up(&lab, 1);
    lab.end_daemon(Signal::SIGTERM);

    lab.ok("cd .local/state/rota/store && rm -f rota.db-wal rota.db-shm && truncate -s 5000 rota.db");
    lab.refused("rota admin backup --keep 1 nightly", "no backup was created");
    assert_files(&lab, &[&good]);

    lab.ok("rota admin restore --empty");
    lab.start("--config rota.toml");
    let empty = back_up(&lab, 1);
    assert_files(&lab, &[&good, &empty]);

    lab.end_daemon(Signal::SIGTERM);
    lab.ok(&format!("rota admin restore {good}"));
    lab.start("--config rota.toml");
    assert_eq!(lab.states("1"), "PENDING");
}

#[test]
fn a_backup_to_a_wrong_place_names_the_cause() {
    let lab = Lab::new();
    lab.ok("mkdir nightly && echo notes >notes");
    lab.refused("rota admin backup nightly", "add --keep 14");
    lab.refused("rota admin backup missing/rota.db", "create the folder first");
    lab.refused("rota admin backup notes", "the file exists, and is not a backup");
    let inside = lab.state().join("copy.db");
    lab.refused(
        &format!("rota admin backup {}", inside.display()),
        "the path is in the daemon's state folder",
    );
}

#[test]
fn doctor_opens_the_latest_backup() {
    let lab = Lab::new();
    let grade_about = |file: &str| {
        let findings = lab.json("rota doctor --no-jobs --json || true");
        let mut findings = findings.as_array().unwrap().iter();
        let found = findings.find(|finding| finding["words"].as_str().unwrap().contains(file));
        found.unwrap()["grade"].clone()
    };
    back_up(&lab, 2);
    let latest = back_up(&lab, 2);
    assert_eq!(grade_about(&latest), "ok");
    lab.ok(&format!("truncate -s 5000 {latest}"));
    assert_eq!(grade_about(&latest), "problem");
    lab.ok(&format!("rm {latest}"));
    assert_eq!(grade_about(&latest), "note");
    lab.ok("rota admin backup by-hand.db");
    assert_eq!(grade_about("by-hand.db"), "ok");
}

#[test]
fn a_restore_keeps_a_gpu_out_of_service_and_reuses_no_number_of_the_audit_log() {
    let mut lab = Lab::new();
    lab.ok("sbatch --begin=now+1day --wrap true && rota admin backup before.db && rota admin suspend 1 \
        --reason fan");
    let last_entry =
        "rota admin log --json | grep -o '\"id\": *[0-9]*' | grep -o '[0-9]*' | sort -n | tail -1";
    assert_eq!(lab.ok(last_entry), "1");
    lab.end_daemon(Signal::SIGTERM);
    lab.refused("rota admin restore bin", "it is a folder");
    let said = lab.ok("rota admin restore before.db 2>&1");
    assert!(!said.contains("warning"), "{said}");
    lab.start("--config rota.toml");
    let status = lab.ok("rota status");
    assert!(status.contains("GPU 1 is out of service"), "{status}");
    assert_eq!(lab.ok(last_entry), "2");
    assert!(lab.ok("rota why 1").contains("restored from a backup, and may have run already"));
    lab.ok("rota change 1 --release");
}

#[test]
fn a_restore_names_the_bookings_that_it_loses() {
    let mut lab = Lab::new();
    lab.ok("rota book --cpus 1 tomorrow 9:00..10:00 && rota admin backup before.db");
    lab.ok("rota book --cpus 1 tomorrow 15:00..16:00");
    lab.end_daemon(Signal::SIGTERM);
    let said = lab.ok("rota admin restore before.db 2>&1");
    assert!(said.contains("booking 2 is not in the backup") && !said.contains("booking 1"), "{said}");
}

#[test]
fn a_restore_keeps_the_later_entries_of_the_audit_log_but_not_their_limits() {
    let mut lab = Lab::new();
    lab.ok("rota admin backup before.db && rota admin limit --running 3");
    lab.end_daemon(Signal::SIGTERM);
    lab.ok("rota admin restore before.db");
    lab.start("--config rota.toml");
    assert!(lab.ok("rota admin log").contains("at most 3 running jobs"));
    assert!(!lab.ok("rota admin policy").contains("at most 3 running jobs"));
}

#[test]
fn a_single_backup_does_not_take_the_place_of_the_nightly_folder() {
    Lab::new().refused("rota admin backup /var/backups/rota", "add --keep 14");
}
