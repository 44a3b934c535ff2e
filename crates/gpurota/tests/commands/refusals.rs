//! Tests the slips that are caught before a job is queued, and how scripts learn of a refusal.

use serde_json::{Value, json};

use crate::lab::Lab;

#[test]
fn a_slip_is_refused_with_the_right_form() {
    let lab = Lab::new();
    lab.ok("echo 'print(1)' >train.py");
    for (typed, advice) in [
        ("train.py --epochs 3", " train.py ..."),
        ("--gpus 0,1 -- true", "a count of GPUs, not a list of GPU numbers"),
        ("-c 1 -gpus 1 -- true", "write --gpus"),
        ("-time=8h true", "write --time"),
        ("-- ./train.py", "chmod +x ./train.py"),
        ("-- LR=0.1 python train.py", "rota run --env LR=VALUE -- COMMAND"),
        ("-- 'true && false'", "rota run -- bash -c 'true && false'"),
        ("echo train.py --gpus 1", "rota run --gpus ... -- echo ..."),
        ("--time 2 hours -- true", "write --time 2h"),
        ("--mem 1024 MB true", "write --mem 1G"),
        ("--mem 32 -- true", "write 32G"),
        ("--gpu-memory 40 -- true", "write 40G"),
        ("--gres=gpu:1 -- true", "--gpus 1"),
        ("--job-name x -- true", "--name NAME"),
        ("--dependency afterok:1 -- true", "--after JOB"),
        ("-d afterok:18 -- true", "use --after 18"),
        ("-N 2 -- true", "ask for all the GPUs with --gpus"),
    ] {
        let ran = lab.run(&format!("rota run {typed}"));
        assert!(ran.status == 125 && ran.err.contains(advice), "{typed}: {ran:?}");
    }
    assert_eq!(lab.json("rota jobs --json"), json!([]));
}

#[test]
fn what_only_looks_like_a_slip_runs() {
    let lab = Lab::new();
    lab.write("'my script'", "#!/bin/sh\necho ran\n");
    assert_eq!(lab.ok("rota run -- './my script'"), "ran");
    assert_eq!(lab.ok("rota run --gpus 1 echo --gpus 1"), "--gpus 1");
    assert_eq!(lab.ok("rota run -c 1 echo -gpus 1"), "-gpus 1");
    let ran = lab.run("rota run --mem 1000 -- echo --gpus 1 --time 5");
    assert!(ran.status == 0 && ran.err.contains("the job has no GPU"), "{ran:?}");
}

#[test]
fn a_hint_keeps_the_options_and_names_the_python_that_exists() {
    let lab = Lab::new();
    lab.ok("touch train.py && mkdir only && ln -s /bin/true only/python3");
    let run = |words: &str| format!("rota=$(command -v rota); PATH=$PWD/only $rota run {words}");
    lab.refused(&run("--gpus 1 train.py 1"), "rota run --gpus 1 -- python3 train.py ...");
    lab.refused(&run("-- python train.py"), "python is not on your PATH, but python3 is");
}

#[test]
fn a_time_limit_that_looks_like_hours_gets_a_warning() {
    let lab = Lab::new();
    for (time, warning) in [
        ("8", "--time 8 means 8 minutes; for 8 hours, write --time 8h"),
        ("8:00", "--time 8:00 means 8 minutes; for 8 hours, write --time 8h"),
        ("1:30", "means 1 minute and 30 seconds; for 1 hour and 30 minutes, write --time 1h30m"),
    ] {
        let ran = lab.run(&format!("rota run -d -t {time} -- true"));
        assert!(ran.status == 0 && ran.err.contains(warning), "{ran:?}");
    }
    for command in
        ["rota run -t 90 true", "rota run -t 8m true", "rota run -t 0:08:00 true", "srun -t 8 true"]
    {
        let ran = lab.run(command);
        assert!(ran.status == 0 && !ran.err.contains(" means "), "{command}: {ran:?}");
    }
}

#[test]
fn with_json_a_refusal_is_json_too() {
    let lab = Lab::new();
    for (command, status, kind) in [
        ("run -d --json --gpus 9 -- true", 125, "resources"),
        ("run -d --json --no-such-flag -- true", 125, "input"),
        ("wait --json 9", 125, "no_such_job"),
        ("show --json 9", 1, "no_such_job"),
        ("cancel --json 9", 1, "no_such_job"),
        ("extend --json 9 1h", 1, "no_such_job"),
        ("book --json --gpu 9 --for 1h", 1, "resources"),
        ("bookings release --json 9", 1, "no_such_booking"),
        ("software create --json 'a b'", 1, "input"),
        ("jobs --json --state sleepy", 2, "input"),
    ] {
        let ran = lab.run(&format!("rota {command}"));
        let error = serde_json::from_str::<Value>(&ran.out).expect(command)["error"].clone();
        assert_eq!((ran.status, error["kind"].as_str()), (status, Some(kind)), "{command}: {ran:?}");
        assert!(error["message"].is_string() && error.get("hint").is_some() && !ran.err.is_empty());
    }
    let programs_flag = lab.run("rota run --gpus 9 -- echo --json");
    assert_eq!((programs_flag.status, programs_flag.out.as_str()), (125, ""));
}

#[test]
fn advice_is_in_the_words_that_submitted_the_job() {
    let lab = Lab::new();
    lab.ok("rota run -t 5h -- true && sbatch --wait -t 300 --wrap true");
    let flags = lab.ok("rota report 1");
    assert!(
        flags.contains("rota run ") && flags.contains("--time=10m") && !flags.contains("#SBATCH"),
        "{flags}"
    );
    let directives = lab.ok("rota report 2");
    assert!(directives.contains("#SBATCH --time=0:10:00"), "{directives}");
}

#[test]
fn a_refusal_names_the_command_that_was_probably_meant() {
    let lab = Lab::new();
    lab.refused("rota cancel", "--all");
    lab.refused("rota cancel all", "run `rota cancel --all`");
    lab.refused("rota admin suspend root --reason left", "run `rota people suspend root`");
    lab.refused("rota admin resume root", "run `rota people restore root`");
    lab.refused("rota admin resume 9", "choose from");
}

#[test]
fn cancelling_a_booking_as_a_job_names_the_right_command() {
    let ran = Lab::stopped().run("rota cancel booking 1");
    assert!(ran.status == 2 && ran.err.contains("rota bookings release ID"), "{ran:?}");
}

#[test]
fn a_script_that_activates_a_missing_venv_gets_a_warning() {
    let lab = Lab::new();
    lab.write("job.sh", "#!/bin/bash\nsource ~/envs/papr/bin/activate\npython train.py\n");
    let ran = lab.run("sbatch --hold job.sh");
    assert!(ran.status == 0 && ran.err.contains("envs/papr, which does not exist"), "{ran:?}");
}

#[test]
fn stopping_a_notebook_names_the_right_command() {
    Lab::stopped().refused("rota notebook stop", "try 'rota app stop'");
}

#[test]
fn common_slips_are_refused_with_the_right_command() {
    let lab = Lab::new();
    lab.refused("rota run --param lr=0.1 0.01 -- echo {lr}", "commas and no spaces");
    lab.refused("rota run 'python3 train.py'", "remove the quotes: rota run -- python3 train.py");
    lab.refused("rota admin limit bob --gpus 4", "write --user bob");
    lab.refused("rota admin maintenance --cancel", "rota bookings release ID");
    lab.ok("rota book --cpus 1 tomorrow 9:00..10:00");
    lab.refused("rota cancel 1", "if you meant your booking 1, run `rota bookings release 1`");
}

#[test]
fn check_lists_every_problem_of_a_colleagues_script() {
    let lab = Lab::new();
    lab.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH --cpus-per-task=9000 --gres=gpu:v100:1 --mem=900G --time=5\ntrue\n",
    );
    let checked = lab.run("rota check job.sh");
    assert_eq!(checked.err.matches("another problem").count(), 2, "{checked:?}");
    assert!(["9000", "v100", "900G"].iter().all(|word| checked.err.contains(word)), "{checked:?}");
}

#[test]
fn a_misspelled_script_gets_a_warning() {
    let lab = Lab::new();
    lab.write("train.sh", "true\n");
    assert!(lab.run("rota run -d -- sh trian.sh").err.contains("the file trian.sh does not exist"));
    assert!(!lab.run("rota run -d -- sh train.sh").err.contains("does not exist"));
}
