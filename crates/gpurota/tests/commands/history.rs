//! Tests finding an old job, what `rota show` says of it, a project's defaults, and its snapshots.

use crate::lab::Lab;

#[test]
fn jobs_are_found_by_time_state_name_and_text() {
    let lab = Lab::new();
    lab.ok("rota run -J train -- echo --model resnet; rota run -J pretrain -- false; true");
    lab.ok("rota run -d -J eval -- park a");
    lab.ok("rota run -J many -a 0-24 -- true");
    let names = |flags: &str| {
        let jobs = lab.json(&format!("rota jobs --json {flags}"));
        let mut names: Vec<String> =
            jobs.as_array().unwrap().iter().map(|job| job["name"].as_str().unwrap().into()).collect();
        names.dedup();
        names.join(" ")
    };
    assert_eq!(names(""), "many eval");
    assert_eq!(names("--since yesterday"), "train pretrain many eval");
    assert_eq!(names("--name train"), "train");
    assert_eq!(names("--name '*train'"), "train pretrain");
    assert_eq!(names("--search RESNET"), "train");
    assert_eq!(names("--state failed,running"), "pretrain eval");
    assert_eq!(names("--since tue --state failed --name train"), "");
    assert!(lab.run("rota jobs --name many").err.contains("the latest 20"));
    let listing = lab.ok("rota jobs --name train");
    assert!(listing.contains("STARTED") && listing.ends_with("echo --model resnet"), "{listing}");
    lab.refused("rota jobs --since someday", "--since");
}

#[test]
fn show_says_which_code_ran() {
    let lab = Lab::new();
    lab.write("project/train", "#!/bin/sh\necho '{\"loss\": 0.5}' >$ROTA_RESULT\necho all done\n");
    let commit = lab.ok("cd project && git init -qb main && git add . && \
         git -c user.name=ada -c user.email=ada@lab.example commit -qm first && git rev-parse HEAD");
    lab.ok("cd project && touch untracked && rota run -- ./train 'a b'");
    lab.ok("cd project && echo >>train && rota retry && rota wait @");
    let shown = lab.ok("rota show 1");
    for part in
        ["./train 'a b'", "~/project", &format!("{commit} on main, clean"), "loss=0.5", ".log\n\nall done"]
    {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
    assert_eq!(lab.json("rota show 2 --json")["git"]["dirty"], true);
}

#[test]
fn a_projects_file_sets_variables_and_asks_for_a_snapshot_and_resuming() {
    let lab = Lab::new();
    lab.write("project/.rota.toml", "snapshot = true\nresume = 2\n[env]\nA = 'from the file'\nB = 2\n");
    let ran = lab.run("cd project && A=shell rota run --env B=typed -- sh -c 'echo $A, $B; pwd'");
    assert!(ran.out.starts_with("from the file, typed\n") && ran.out.contains("/snapshots/"), "{ran:?}");
    assert!(ran.err.contains("--resume=2") && !ran.err.contains("from the file"), "{ran:?}");
    assert_eq!(lab.ok("cd project && rota shell -- printenv B"), "2");
    assert_eq!(
        lab.ok("cd project && rota retry 1 >/dev/null && rota wait @ && rota logs | head -n 1"),
        "from the file, typed"
    );
    for (text, words) in [
        ("[env]\nA = 1\ngpus = 1\n", "move gpus above"),
        ("[env]\nA = 3.10\n", "needs quotes"),
        ("snapshot = 'yes'\n", "write true or false"),
    ] {
        lab.write("project/.rota.toml", text);
        lab.refused("cd project && rota run -- true", words);
    }
}

#[test]
fn a_snapshot_is_removed_only_when_no_job_uses_it_and_its_links_are_not_followed() {
    let lab = Lab::new();
    lab.write("project/.gitignore", "data\n");
    lab.write("project/data/set", "");
    lab.ok("cd project && rota run -d --snapshot -- sh -c 'park a; touch model.pt'");
    let name = lab.json("rota storage snapshots --json")[0]["name"].as_str().unwrap().to_owned();
    lab.refused(&format!("rota storage snapshots remove --yes {name}"), "job 1 is using it");
    lab.until("test -e a.up");
    lab.ok("touch a.go && rota wait 1");
    assert_eq!(lab.json("rota storage snapshots --json")[0]["new_files"], 1);
    lab.refused(&format!("rota storage snapshots remove {name}"), "add --yes");
    lab.refused("rota storage snapshots remove --yes ..", "there is no snapshot");
    lab.ok("rota storage snapshots remove --yes --older-than 1d && rota storage snapshots | grep project");
    lab.ok(&format!("rota storage snapshots remove --yes {name} && test -e project/data/set"));
    assert_eq!(lab.ok("rota storage snapshots --json"), "[]");
}

#[test]
fn the_shell_is_offered_jobs_gpus_partitions_and_environments() {
    let lab = Lab::new();
    lab.ok("rota run -- true && rota run -- true");
    lab.write("venvs/paper/pyvenv.cfg", "");
    let offered = |words: &str| {
        lab.ok(&format!(
            r#"bash -c '. <(rota completions bash)
                COMP_WORDS=(rota {words})
                COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
                _clap_complete_rota rota "${{COMP_WORDS[-1]}}"
                printf "%s\n" "${{COMPREPLY[@]}}"' | grep -v ^- | xargs"#
        ))
    };
    assert_eq!(offered("logs \"\""), "2 1");
    assert_eq!(offered("run --after 1"), "1");
    assert_eq!(offered("run --gpus \"\""), "1 a100:1 titanx:1");
    assert_eq!(offered("shell -p \"\""), lab.ok("sinfo -h -o %R"));
    assert_eq!(offered("run --venv p"), "paper");
    assert_eq!(offered("app start ten"), "tensorboard");
    assert_eq!(offered("ho"), "host");
}
