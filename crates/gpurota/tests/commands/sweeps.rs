//! Tests sweeps, and the table of their results.

use serde_json::json;

use crate::lab::Lab;

#[test]
fn a_grid_is_one_array_and_each_value_stays_one_argument() {
    let lab = Lab::new();
    let ran = lab.run(
        r#"rota run --param 'text=a  b,$(touch x);*' --param seed=1..2 --env SEED=s{seed} --max-running 1 \
            -- sh -c 'printf "%s|" "$@" $SEED' sh {text} --seed={seed} '{"a": {}}' '{epoch}.pt'"#,
    );
    assert_eq!(
        ran.out,
        "0: a  b|--seed=1|{\"a\": {}}|{epoch}.pt|s1|\n\
         1: a  b|--seed=2|{\"a\": {}}|{epoch}.pt|s2|\n\
         2: $(touch x);*|--seed=1|{\"a\": {}}|{epoch}.pt|s1|\n\
         3: $(touch x);*|--seed=2|{\"a\": {}}|{epoch}.pt|s2|\n",
        "{ran:?}"
    );
    assert!(!lab.path("x").exists());
}

#[test]
fn every_view_of_a_task_has_its_parameters() {
    let lab = Lab::new();
    lab.ok("rota run -d --param name=first,second -- park {name}");
    lab.until("test -e first.up -a -e second.up");
    for view in ["jobs", "jobs 1_1", "why 1_1", "report 1_1", "show 1_1", "logs 1_1", "top"] {
        assert!(lab.ok(&format!("rota {view} 2>&1")).contains("name=second"), "rota {view}");
    }
    assert_eq!(lab.json("rota jobs --json @_0")[0]["parameters"], json!({"name": "first"}));
}

#[test]
fn rows_and_commands_come_from_files() {
    let lab = Lab::new();
    lab.write("grid.csv", "\u{feff}lr;model\r\n0.1;small\r\n0.01;\"very; large\"\r\n");
    let printed = lab.ok("rota run --params grid.csv --param seed=7 -- echo {model} {lr} {seed} | sort");
    assert_eq!(printed, "0: small 0.1 7\n1: very; large 0.01 7");
    lab.write("lines", "# two tries\necho a | tr a b\n\necho {command} && exit 3\n");
    let ran = lab.run("rota run --commands - --max-running 1 <lines");
    assert_eq!((ran.status, ran.out.as_str()), (3, "0: b\n1: {command}\n"), "{ran:?}");
}

#[test]
fn a_mistake_in_a_sweep_queues_nothing() {
    let lab = Lab::new();
    for (flags, words) in [
        ("--param lr=1,2 -- echo", "the parameter lr is not used"),
        ("--param seed=1,2 -- echo {sede}", "did you mean {seed}?"),
        ("--param lr=1,2 -- echo {lr} --seed {seed}", "the placeholder {seed} does not match any parameter"),
        ("-- echo --lr {lr}", "the placeholder {lr} does not match any parameter"),
        ("--param a=1 --param a=2 -- echo {a}", "is given twice"),
        ("--param a=1 -o {a}.log -- echo {a}", "placeholders are not allowed in --output"),
        ("--param 'a=x; y' -- sh -c 'echo {a}'", "contains characters that the shell would interpret"),
        (
            "--param a=1..1000 --param b=1..1000 -- echo {a} {b}",
            "1000 x 1000 = 1000000 tasks, but the limit is",
        ),
        ("--param a=1..9000000000000000000 --param b=1..9 -- echo {a} {b}", "but the limit is 100000"),
        ("--params missing.csv -- echo", "missing.csv: cannot read the file"),
    ] {
        lab.refused(&format!("rota run {flags}"), words);
    }
    assert_eq!(lab.json("rota jobs --json"), json!([]));
}

#[test]
fn the_table_has_each_result_or_else_the_last_line() {
    let lab = Lab::new();
    lab.write(
        "train",
        r#"#!/bin/sh
case $1 in
  none) printf 'epoch 1\n\r 50%%\r100%%\n\n' ;;
  broken) echo '{"loss": ' >"$ROTA_RESULT" ;;
  *) echo "{\"loss\": $1, \"time\": 1}" >"$ROTA_RESULT" ;;
esac
"#,
    );
    lab.ok("rota run --param x=10,NaN,9.5,none,broken -- ./train {x}");
    let table = lab.run("rota show --sort loss --csv | cut -d, -f1-3,5-");
    assert_eq!(
        table.out,
        "job,x,state,loss,result.time,last_line\n\
         1_2,9.5,completed,9.5,1,\n\
         1_0,10,completed,10,1,\n\
         1_1,NaN,completed,NaN,1,\n\
         1_3,none,completed,,,100%\n\
         1_4,broken,completed,,,\n"
    );
    assert!(table.err.contains("cannot read 1 result"), "{table:?}");
    let best = &lab.json("rota show 1 --sort -loss --json")["tasks"][0];
    assert_eq!((&best["parameters"], &best["result"]["loss"]), (&json!({"x": "10"}), &json!(10)));
    lab.refused("rota show 1 --sort los", "did you mean loss?");
}

#[test]
fn a_job_that_a_job_submits_does_not_write_over_its_result() {
    let lab = Lab::new();
    lab.ok("rota run -- sbatch --wait -o inner.log --wrap 'echo ${ROTA_RESULT-unset}'");
    assert_eq!(lab.ok("cat inner.log"), "unset");
}

#[test]
fn a_dry_run_shows_the_commands_and_queues_nothing() {
    let lab = Lab::new();
    let printed = lab.ok("rota run --dry-run --snapshot -g a100:1 -t 5m --param 'x=1,a b' -- echo {x}");
    assert!(
        printed.starts_with("echo 1\necho 'a b'\nThe job would start now. Each of its 2 tasks gets 1 a100"),
        "{printed}"
    );
    assert_eq!(lab.json("rota run --dry-run --json --begin 'in 2h' -- true")["starts_now"], false);
    assert_eq!(
        [lab.json("rota jobs --json"), lab.json("rota storage snapshots --json")],
        [json!([]), json!([])]
    );
}
