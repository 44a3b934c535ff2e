//! Tests explanations, usage, metrics and simulation, as a user meets them.

use std::io::{BufRead, BufReader, Read, Write};

use model::{Period, Span, Time};
use serde_json::{Value, json};

use crate::lab::Lab;

fn json(lab: &Lab, command: &str) -> Value {
    serde_json::from_str(&lab.ok(&format!("rota {command} --json"))).unwrap()
}

#[test]
fn why_names_what_is_in_the_way_and_its_advice_works_as_printed() {
    let lab = Lab::new();
    lab.ok("sbatch --gpus a100:1 -t 9:00:00 --wrap 'park a'; \
        rota admin maintenance --gpu 1 --from 'in 150m' --for 1d");
    lab.ok("sbatch --gpus 1 -t 4:00:00 --wrap 'park b'");
    let text = lab.ok("rota why 2");
    let why = json(&lab, "why");
    for words in [
        "it would overlap planned maintenance",
        "GPU 1 looks free, but maintenance is planned there for ",
        "position 1 in the queue",
        "With --time=2:00:00, the job would start now",
        "run: rota change 2 --time=2h",
    ] {
        assert!(text.contains(words), "{text}");
    }
    assert_eq!(why["expected_start"], lab.ok("squeue -h --start -j 2 -o %SZ").as_str());
    lab.ok(why["command"].as_str().unwrap());
    assert_eq!(lab.states("2"), "RUNNING");

    lab.ok("scancel 2");
    lab.until("! squeue -h -o %i | grep -x 2");
    for (options, advice) in [("-c 64 --mem 1G", "--cpus-per-task=63"), ("--mem 16G", "--mem=8G")] {
        let job = lab.ok(&format!("sbatch --parsable -t 10 {options} --wrap true"));
        let why = json(&lab, &format!("why {job}"));
        assert_eq!(why["suggestion"]["option"], advice);
        lab.ok(why["command"].as_str().unwrap());
        assert_ne!(lab.states(&job), "PENDING");
        lab.until(&format!("! squeue -h -o %i | grep -x {job}"));
    }
}

#[test]
fn why_follows_a_chain_to_the_job_that_failed() {
    let lab = Lab::new();
    lab.ok("sbatch -H --wrap 'exit 3'; for job in $(seq 9); do sbatch -d afterok:$job --wrap true; done");
    assert!(lab.ok("rota why 3").ends_with("Cause: job 1 is waiting: its owner put it on hold."));
    lab.ok(json(&lab, "why 1")["command"].as_str().unwrap());
    lab.until("squeue -j 2 | grep DependencyNever");
    let text = lab.ok("rota why 10");
    assert!(
        text.contains("3 more dependencies follow; job 4 needs job 3 to succeed")
            && text.ends_with("Cause: job 1 failed: exit status 3."),
        "{text}"
    );
    assert!(lab.ok("rota why 1").starts_with("Job 1 failed: exit status 3."));
    lab.ok(json(&lab, "why 2")["command"].as_str().unwrap());
    lab.until_idle();
    assert_eq!(lab.states("10"), "COMPLETED");
    lab.refused("rota why 99", "there is no job 99");
}

#[test]
fn usage_equals_the_sum_of_the_jobs_however_it_is_cut() {
    let lab = Lab::new();
    lab.ok(
        "sbatch --gpus 2 --wrap 'park a$SLURM_RESTART_COUNT'; sbatch --gpus 1 --array 1-3 --wrap 'sleep 0.1'",
    );
    lab.until("test -e a.up");
    lab.ok("scontrol requeue 1");
    lab.until("test -e a1.up");
    lab.ok(": >a1.go");
    lab.until_idle();

    let db = rusqlite::Connection::open(lab.state().join("store/rota.db")).unwrap();
    let mut records = db.prepare("SELECT record FROM jobs UNION ALL SELECT record FROM attempts").unwrap();
    let jobs: Vec<model::Job> = records
        .query_map([], |row| row.get::<_, String>(0))
        .unwrap()
        .map(|text| serde_json::from_str(&text.unwrap()).unwrap())
        .collect();
    let sum: u64 = jobs.iter().map(|job| job.elapsed(Time::NEVER).0 * job.gpus().len() as u64).sum();
    assert_eq!((jobs.len(), sum > 300), (5, true));
    for by in ["user", "day,gpu", "job", "account,partition,type,quarter"] {
        let usage = json(&lab, &format!("usage --by {by}"));
        let rows: f64 = usage["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["allocated_gpu_hours"].as_f64().unwrap())
            .sum();
        assert_eq!(
            ((rows * 3.6e6).round() as u64, &usage["total"]["jobs"]),
            (sum, &Value::from(4)),
            "by {by}"
        );
    }
    // These periods end in the middle of every job.
    let first = jobs.iter().map(|job| job.submitted_at).min().unwrap();
    let step = jobs.iter().filter_map(|job| job.ends_at()).max().unwrap().since(first).0 / 300 + 1;
    let periods = (0..300)
        .map(|number| Period { from: first + Span(step * number), until: first + Span(step * (number + 1)) });
    let fetch_totals = || {
        crate::faults::as_owner_of(&lab);
        protocol::Client::connect_to(&lab.path("rota.sock"))
            .unwrap()
            .usage_totals(periods.collect(), Default::default())
            .unwrap()
    };
    let pages = std::thread::scope(|scope| scope.spawn(fetch_totals).join().unwrap());
    assert_eq!(pages.iter().flatten().map(|(_, totals)| totals.allocated).sum::<u64>(), sum);
}

#[test]
fn metrics_are_served_for_prometheus() {
    let lab = Lab::new();
    lab.ok("sbatch --gpus 1 -A 'a\"b' --wrap 'park a'; sbatch --gpus 2 --array 1-4 --wrap true");
    let mut server = lab.spawn("rota metrics --listen 127.0.0.1:0");
    let mut first_line = String::new();
    BufReader::new(server.stderr.as_mut().unwrap()).read_line(&mut first_line).unwrap();
    let mut stream = std::net::TcpStream::connect(first_line.split('/').nth(2).unwrap()).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: lab\r\n\r\n").unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(
        page.starts_with("HTTP/1.1 200") && page.ends_with("# EOF\n") && !page.contains("a\"b"),
        "{page}"
    );
    for line in [
        "rota_jobs{state=\"waiting\",partition=\"gpu\"} 4.0\n",
        "rota_gpu_allocated{node=\"node1\",gpu=\"1\",type=\"titanx\"} 1.0\n",
        "rota_jobs_started_total{",
    ] {
        assert!(page.contains(line), "{page}");
    }
    assert!(!page.contains("rota_gpu_busy_ratio{"), "what is unknown is not zero");
}

#[test]
fn a_workload_is_replayed_with_no_daemon_and_under_a_rule() {
    let lab = Lab::stopped();
    let rows = "job,submit_s,user,gpus,limit_s,run_s\nfirst,0,ada,2,7200,3600\nlong,10,ada,2,86400,7200\n\
        short,20,bob,1,600,300\n";
    lab.write("load.csv", rows);
    lab.write("excel.csv", format!("\u{feff}sep=;\r\n{}", rows.replace(',', ";").replace('\n', "\r\n")));
    for file in ["load.csv", "excel.csv"] {
        lab.ok(&format!("rota simulate {file} --gpus 2 --schedule out.csv"));
        assert_eq!(lab.ok("cat out.csv"), "job,start_s\nfirst,0\nlong,3900\nshort,3600");
    }
    lab.write("strict.toml", "limits.each_user.gpus = 1");
    let ran = lab.run("rota simulate load.csv --gpus 2 --config strict.toml --json");
    let trials: Value = serde_json::from_str(&ran.out).unwrap();
    let figures = |name: &str| {
        Value::from_iter(trials.as_array().unwrap().iter().map(|trial| trial["users"]["bob"][name].clone()))
    };
    assert_eq!(figures("longest_wait_seconds"), json!([10780.0, 3580.0, 0.0]));
    let warning = "2 jobs never ran; the first is job first: this job would bring the total to 2 GPUs";
    assert!(ran.err.contains(warning), "{ran:?}");
    lab.write("bad.csv", rows.replace("86400", "a day"));
    lab.refused(
        "rota simulate bad.csv --gpus 2",
        "bad.csv: line 3: the value of limit_s, 'a day', is not a number",
    );
}

#[test]
fn history_is_replayed_on_a_larger_machine() {
    let lab = Lab::new();
    lab.ok("sbatch --gpus 2 --array 1-2 --wrap 'sleep 0.2'");
    lab.until_idle();
    // The added cards are like the last one, so each job then finds two of one type.
    let trials = json(&lab, "simulate --history --gpus 5");
    let longest = |place: usize| trials[place]["all"]["longest_wait_seconds"].as_f64().unwrap();
    assert!(
        longest(0) >= 0.2
            && longest(1) == 0.0
            && trials[0]["all"]["gpu_hours"] == trials[1]["all"]["gpu_hours"],
        "{trials}"
    );
}
