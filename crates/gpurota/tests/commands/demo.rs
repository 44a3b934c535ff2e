//! Tests `rota serve --demo`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Child;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::lab::{Lab, send};

/// Makes a command behave as in a new terminal, but keeps its temporary files in the lab.
const TERMINAL: &str = "unset ROTA_SOCKET; export TMPDIR=$HOME/tmp;";

/// A running demo, which is stopped when it is dropped.
struct Demo<'a> {
    lab: &'a Lab,
    process: Child,
    welcome: String,
}

impl<'a> Demo<'a> {
    fn start(lab: &'a Lab, options: &str) -> Self {
        Self::start_after(lab, TERMINAL, options)
    }

    fn start_after(lab: &'a Lab, preparation: &str, options: &str) -> Self {
        lab.ok("mkdir -p tmp");
        let log = File::create(lab.path("demo.log")).unwrap();
        let mut command = lab.command(&format!("{preparation} exec rota serve --demo {options}"));
        let mut demo = Self { lab, process: command.stderr(log).spawn().unwrap(), welcome: String::new() };
        lab.until("grep -q 'Ctrl-C' demo.log");
        demo.welcome = lab.ok("cat demo.log");
        demo
    }

    /// Returns the script as it is typed in another terminal, after the `export` that the demo has printed.
    fn typed(&self, script: &str) -> String {
        let export = self.welcome.lines().find(|line| line.trim().starts_with("export ")).unwrap_or_default();
        format!("{TERMINAL} {export}\n{script}")
    }

    #[track_caller]
    fn ok(&self, script: &str) -> String {
        self.lab.ok(&self.typed(script))
    }

    #[track_caller]
    fn until(&self, script: &str) {
        self.lab.until(&self.typed(script));
    }

    #[track_caller]
    fn rows(&self, script: &str) -> Vec<Value> {
        serde_json::from_str(&self.ok(script)).unwrap()
    }

    /// Returns the id of the first job in the queue that has this name and state.
    fn job(&self, name: &str, state: &str) -> String {
        self.ok(&format!("squeue -h -n {name} -t {state} -o %F | head -1"))
    }

    fn stop(mut self, signal: Signal) {
        send(&self.process, signal);
        assert!(self.process.wait().unwrap().success(), "{}", self.lab.ok("cat demo.log"));
    }
}

impl Drop for Demo<'_> {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            send(&self.process, Signal::SIGTERM);
            self.process.wait().unwrap();
        }
    }
}

fn texts<'a>(rows: &'a [Value], key: &str) -> BTreeSet<&'a str> {
    rows.iter().filter_map(|row| row[key].as_str()).collect()
}

#[test]
fn the_lab_has_people_jobs_bookings_a_stray_process_and_a_past() {
    let lab = Lab::stopped();
    let demo = Demo::start(&lab, "");
    let visitor = lab.ok("id -un");
    for listing in ["rota status", "rota top --once"] {
        assert!(demo.ok(listing).contains("(simulated demo)"), "{listing}");
    }
    for listing in ["rota jobs", "sinfo -o %G", "scontrol show node", "pbsnodes"] {
        assert!(demo.ok(listing).contains("simulated"), "{listing}");
    }
    assert_eq!(demo.ok("squeue -h -t running -o %u | sort -u | wc -l"), "3");
    let only_simulated =
        lab.ok("for name in bob dan eve; do id $name >/dev/null 2>&1 || echo $name; done | head -1");
    demo.ok(&format!("rota jobs --user {only_simulated} | grep completed"));
    assert!(demo.ok(&format!("rota why {}", demo.job("diffusion", "pending"))).contains("h100"));
    assert_eq!(demo.ok("squeue -h -n evaluate -o %r"), "Dependency");

    let sweep = demo.ok(&format!("rota show {}", demo.job("lr-sweep", "pending")));
    for word in ["accuracy", "0.9", "failed", "NaN", "running", "waiting"] {
        assert!(sweep.contains(word), "{word}: {sweep}");
    }
    let bookings = demo.rows("rota bookings --json");
    assert!(texts(&bookings, "holder").is_superset(&["ada", "cyd", &visitor].into()), "{bookings:?}");
    assert!(texts(&bookings, "state").contains("active"), "{bookings:?}");
    demo.ok("rota admin strays | grep eve && rota people | grep 'fay .*student'");

    let usage: Value = serde_json::from_str(&demo.ok("rota usage --json")).unwrap();
    let rows = usage["rows"].as_array().unwrap();
    assert!(rows.len() >= 6, "{usage}");
    for row in rows {
        assert!(row["charged_gpu_hours"].as_f64() > Some(50.0) && row["cost"].as_f64() > Some(0.0), "{row}");
    }
}

#[test]
fn readings_move_and_logs_grow() {
    let lab = Lab::stopped();
    let demo = Demo::start(&lab, "");
    let readings = "rota status --json | grep busy_percent".to_string();
    let log = format!("rota logs {} | grep ^step", demo.job("pretrain-lm", "running"));
    for changing in [readings, log] {
        demo.until(&format!("{changing} >before"));
        demo.until(&format!("{changing} >after && ! cmp -s before after"));
    }
}

#[test]
fn the_visitor_runs_real_jobs_and_administers_the_simulated_ones() {
    let lab = Lab::stopped();
    let demo = Demo::start(&lab, "");
    assert!(!demo.welcome.contains("export "), "a new terminal finds the demo by itself: {}", demo.welcome);
    let suggestions = Vec::from_iter(demo.welcome.lines().filter(|line| line.starts_with("    rota ")));
    assert_eq!(suggestions.len(), 4, "{}", demo.welcome);
    for command in suggestions {
        assert_ne!(demo.ok(command), "", "{command}");
    }
    assert_eq!(demo.ok("rota run --gpus a100:1 --cpus 10 -- printenv CUDA_VISIBLE_DEVICES"), "simulated-7");

    let first = demo.job("pretrain-lm", "running");
    demo.ok(&format!("scancel {} {first}", demo.job("pretrain-lm", "pending")));
    demo.until("squeue -h -n diffusion -o %T | grep RUNNING");
    assert_eq!(demo.ok(&format!("sacct -nPX -j {first} -o State | cut -d' ' -f1")), "CANCELLED");
    demo.until(&format!("rota logs {} | grep 'No program really runs'", demo.job("diffusion", "running")));

    let retry = demo.ok(&format!("rota retry --failed {}", demo.job("lr-sweep", "pending")));
    assert_eq!(demo.ok(&format!("squeue -h -j {retry} -o %k | uniq")), "simulated by the demo");

    let state_of_fay =
        || demo.rows("rota people --json").iter().find(|row| row["user"] == "fay").unwrap()["state"].clone();
    assert_eq!(state_of_fay(), "unapproved");
    demo.ok("rota people approve fay");
    assert_eq!(state_of_fay(), "active");
}

/// Sends one request to the portal, and returns the whole response.
fn fetch(host: &str, request: &str, cookie: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(host).unwrap();
    let headers = format!("Host: {host}\r\nOrigin: http://{host}\r\nCookie: {cookie}\r\nConnection: close");
    let content = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    write!(stream, "{request} HTTP/1.1\r\n{headers}\r\n{content}\r\n\r\n{body}").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn the_link_signs_in_once_and_every_page_says_that_it_is_simulated() {
    let lab = Lab::stopped();
    let demo = Demo::start(&lab, "");
    let link = demo.welcome.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    let host = link.split('/').nth(2).unwrap();
    let sign_in = |link: &str| {
        let token = serde_json::json!({ "token": link.split_once("token=").unwrap().1 });
        fetch(host, "POST /api/v1/session/link", "", &token.to_string())
    };
    let response = sign_in(link);
    let cookie = response.lines().find_map(|line| line.strip_prefix("set-cookie: ")).expect(&response);
    let cookie = cookie.split(';').next().unwrap();
    for path in ["/", "/calendar", "/jobs", "/usage", "/people", "/admin", "/account", "/guide"] {
        let page = fetch(host, &format!("GET {path}"), cookie, "");
        assert!(page.starts_with("HTTP/1.1 200") && page.contains("This is a demo."), "{path}: {page}");
    }
    assert!(fetch(host, "GET /signin", "", "").contains("This is a demo."));
    assert!(!sign_in(link).contains("set-cookie"));
    assert!(sign_in(&demo.ok("rota portal")).contains("set-cookie"));
}

/// Returns whether any process runs this lab's copy of the program, or has its home.
fn has_processes(lab: &Lab) -> bool {
    let home = format!("HOME={}", lab.path("bin").parent().unwrap().display());
    fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let variables = fs::read(process.path().join("environ")).unwrap_or_default();
        fs::read_link(process.path().join("exe")).is_ok_and(|program| program == lab.path("bin/rota"))
            || variables.split(|byte| *byte == 0).any(|variable| variable == home.as_bytes())
    })
}

#[test]
fn nothing_is_left_after_any_of_the_three_signals() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let lab = Lab::stopped();
        let files = || lab.ok("find . ! -name demo.log ! -name tmp | sort");
        let before = files();
        let demo = Demo::start(&lab, "");
        let job = demo.ok("rota run --detach --gpus 1 -- sh -c 'echo \"$TMPDIR\"; sleep 1000'");
        demo.ok("rota run --detach --gpus a100:1 -- sleep 1000");
        demo.until(&format!("rota logs {job} | grep ^/"));
        let job_tmp = demo.ok(&format!("rota logs {job} | grep ^/"));
        assert!(has_processes(&lab) && fs::exists(&job_tmp).unwrap());
        demo.stop(signal);
        assert_eq!(files(), before, "{signal}");
        assert!(!fs::exists(&job_tmp).unwrap(), "{signal}");
        // The portal ends when it sees that the daemon has gone.
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        while has_processes(&lab) {
            assert!(std::time::Instant::now() < deadline, "a process is left after {signal}");
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}

#[test]
fn a_real_daemon_and_its_state_are_left_alone() {
    let lab = Lab::new();
    lab.ok("sbatch --hold -J real --wrap true");
    let demo = Demo::start_after(&lab, "export TMPDIR=$HOME/tmp;", "--state .local/state/rota");
    assert!(demo.welcome.contains("export ROTA_SOCKET="), "{}", demo.welcome);
    assert_eq!(demo.ok("squeue -h -n real,evaluate -o %j"), "evaluate");
    assert!(!lab.ok("rota status").contains("simulated"));
    demo.stop(Signal::SIGINT);
    assert_eq!(lab.ok("sacct -nPXa -S 2000-01-01 -o JobName"), "real");
}

#[test]
fn a_state_folder_is_kept_and_no_real_daemon_accepts_it() {
    let lab = Lab::stopped();
    let demo = Demo::start(&lab, "--state kept");
    demo.ok("rota people approve fay");
    let job = demo.job("pretrain-lm", "running");
    demo.stop(Signal::SIGTERM);
    lab.refused("rota serve --state kept/demo-lab/state", "simulated people and jobs of a demo");

    let demo = Demo::start(&lab, "--state kept");
    assert_eq!(demo.ok("squeue -h -n pretrain-lm -t running -o %i"), job);
    assert_eq!(texts(&demo.rows("rota people --json"), "state"), ["active"].into());
}

#[test]
fn a_configuration_is_used_but_cannot_make_the_demo_evict_or_send_anything() {
    let lab = Lab::stopped();
    let configuration = r#"
        name = "mine"
        guard.mode = "evict"
        notices.mail = { server = "127.0.0.1", port = 1, from = "rota@example.org" }
        notices.webhooks = [{ format = "slack", url = "http://127.0.0.1:1/" }]
    "#;
    lab.write("mine.toml", configuration);
    let rows = |options: &str| {
        lab.ok(&format!("rota serve --check --config mine.toml {options} | grep -e ^Guard -e ^Notices"))
    };
    let (real, simulated) = (rows(""), rows("--demo"));
    for word in ["evict", "terminals", "127.0.0.1:1", "127.0.0.1 #1"] {
        assert!(real.contains(word) && !simulated.contains(word), "{word}: {real}\n{simulated}");
    }
    let demo = Demo::start(&lab, "--config mine.toml");
    assert!(demo.ok("rota status --json").contains("\"mine\""));
    assert_eq!(demo.ok("rota run --gpus 1 -- echo hello"), "hello");
}
