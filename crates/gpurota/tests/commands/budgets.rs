//! Tests prices, statements, budgets, and changes of the policy that are repeated or that end by themselves.

use nix::sys::signal::Signal;

use crate::lab::{CONFIG, Lab};

#[test]
fn a_grant_counts_what_was_used_before_it_was_set_and_binds_bookings() {
    let mut lab = Lab::new();
    lab.ok("rota admin account vision --add $(id -un); rota admin account grant --add $(id -un)");
    assert_eq!(lab.json("rota book --gpu 0 --for 9h --account grant --json")["account"], "grant");
    lab.refused("rota book --gpu 1 --for 1h --account nonsense", "is not in an account called nonsense");
    lab.ok("rota run --gpus titanx:1 --account grant --time 10 -- true");
    lab.refused(
        "rota admin limit --account grant --gpu-hours 10 --from 2020-01-01",
        "needs an end date (--until)",
    );
    lab.ok("rota admin limit --account grant --gpu-hours 10 --from 2020-01-01 --until 2090-12-31");

    let assert_balance = |lab: &Lab| {
        let budget = &lab.json("rota budget --json")[0];
        let hours = |name: &str| budget[format!("{name}_gpu_hours")].as_f64().unwrap();
        assert!(hours("used") > 0.0 && (0.9..1.0).contains(&hours("left")), "{budget}");
    };
    assert_balance(&lab);
    lab.end_daemon(Signal::SIGKILL);
    lab.start("--config rota.toml");
    assert_balance(&lab);

    let budget = "account grant may have at most 10 GPU hours in total from 2020-01-01 to 2090-12-31";
    lab.refused("rota bookings change 1 --until +11h", budget);
    assert!(lab.ok("rota admin policy").contains(budget));
    assert!(lab.ok("rota motd").contains(" of 10 GPU hours are left for 2020-01-01 to 2090-12-31"));
    lab.until("rota notices | grep '80% of the GPU hours of account grant are used or reserved'");
    let held = lab.ok("sbatch --parsable --gpus titanx:1 --account grant -t 2:00:00 --wrap true");
    assert!(lab.ok(&format!("rota why {held}")).contains(budget));
    assert!(
        lab.ok("rota notices")
            .contains(&format!("job {held} is waiting, because its budget has too few GPU hours left"))
    );
}

#[test]
fn reports_and_statements_have_the_cost_of_each_gpu_of_a_job() {
    let mut lab = Lab::stopped();
    let config = CONFIG.replace("gpus = [", "gpus = [{ type = 'a100', device = 'nvidia2', memory = '80G' },");
    // Even a job of a moment then costs more than a hundredth.
    lab.write(
        "rota.toml",
        format!("{config}\n[prices]\ncurrency = 'CHF'\ngpu_hour = {{ a100 = 3600000 }}\n"),
    );
    lab.start("--config rota.toml");
    lab.ok("rota run --gpus a100:2 -- sleep 0.1; rota run --gpus titanx:1 -- sleep 0.1");
    let usage = lab.json("rota usage --by node,gpu --json");
    let rows = usage["rows"].as_array().unwrap();
    let [first, second, unpriced] = &rows[..] else { panic!("{usage}") };
    let cost = first["cost"].as_f64().unwrap();
    assert!((cost - first["charged_gpu_hours"].as_f64().unwrap() * 3.6e6).abs() < 0.01 && cost >= 100.0);
    assert_eq!((&second["cost"], unpriced["cost"].is_null()), (&first["cost"], true));
    assert_eq!((&usage["currency"], &first["node"]), (&"CHF".into(), &"node1".into()));

    let month = lab.json("rota usage --by month --json")["rows"][0]["month"].as_str().unwrap().to_owned();
    let text = lab.ok(&format!("rota statement --month {month}"));
    assert!(text.contains("Cost (CHF)") && text.contains("titanx, for which no price was set"), "{text}");
    assert!(lab.ok(&format!("rota statement --month {month} --csv")).starts_with("month,account,user,type,"));
    lab.refused("rota statement --month 2027-13", "that is not a month");
    lab.refused("rota statement --account nonsense", "there is no account called nonsense");
}

#[test]
fn a_repeated_change_of_the_policy_changes_nothing_and_succeeds() {
    let lab = Lab::new();
    for change in [
        "account course",
        "account vision --add $(id -un) --shares 2",
        "shares $(id -un) 3",
        "shares @vision 9 --until 2090-01-01",
        "limit --gpus 2 --gpu-hours 100",
        "limit --account vision --gpus 4 --until 2090-01-01",
        "limit --account vision --gpu-hours 9 --from 2020-01-01 --until 2090-01-01",
        "limit --running 3 --for 5d",
        "announce 'New disks on Friday'",
        "account vision --remove $(id -un)",
        "account course --delete",
        "undo 2",
    ] {
        assert!(!lab.ok(&format!("rota admin {change} 2>&1")).contains("nothing was changed"), "{change}");
        let log = lab.ok("rota admin log --json");
        let again = lab.ok(&format!("rota admin {change} 2>&1"));
        assert!(again.lines().all(|line| line.contains("nothing was changed")), "{change}: {again}");
        assert_eq!(lab.ok("rota admin log --json"), log, "{change}");
    }
    lab.refused("rota admin undo 99", "no change with the number 99");
}

#[test]
fn shares_for_a_deadline_end_by_themselves() {
    let lab = Lab::new();
    lab.ok("rota admin shares $(id -un) 10 --for 1h; rota admin shares $(id -un) 2");
    assert!(lab.ok("rota admin policy").contains("has 10 shares"));
    lab.ok("rota admin shares $(id -un) 10 --for 3s");
    lab.until("rota admin policy | grep 'has 2 shares'");
}

#[test]
fn a_user_is_told_of_an_exception_to_the_limits() {
    let lab = Lab::new();
    lab.ok("rota admin limit --user $(id -un) --gpus 4 --until 2090-01-01");
    let notices = lab.ok("rota notices");
    assert!(notices.contains("may have at most 4 GPUs, until Mon 2 Jan"), "{notices}");
}
