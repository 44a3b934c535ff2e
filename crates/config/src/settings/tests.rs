//! Tests that load small configuration files.

use super::*;

fn load(text: &str) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("rota.toml");
    std::fs::write(&file, text).unwrap();
    let shown = |failure: Failure| failure.to_string().replace(&format!("{}/", folder.path().display()), "");
    let document = Document::open(&file).map_err(shown)?;
    let host = Host {
        found: Arc::default(),
        simulated_gpus: Vec::new(),
        demo_folder: None,
        users: Arc::new(SystemUsers),
    };
    Settings::build(document, host, Inventory::default(), None).map_err(shown)
}

#[test]
fn an_unknown_name_grants_nothing_and_stops_only_a_check_or_the_reload_that_brings_it() {
    let old = load("administrators = ['roott']\n[people]\nadmit = ['@rooot']").unwrap();
    assert_eq!((old.administrators.users.len(), old.unknown_names.len()), (0, 2));
    assert!(old.people.admitted.as_ref().is_some_and(|admitted| admitted.groups.is_empty()));
    assert!(old.check_names(Some(&old)).is_ok());
    let refusal = old.check_names(None).unwrap_err().to_string();
    let expected =
        "rota.toml:1: there is no user called roott\n  administrators = ['roott'] (did you mean root?)";
    assert!(refusal.ends_with(expected), "{refusal}");

    let new = load("administrators = ['roott']\n[people]\nadmit = ['@rooott']").unwrap();
    let refusal = new.check_names(Some(&old)).unwrap_err().message;
    assert!(refusal.contains("rota.toml:3: there is no group called rooott"), "{refusal}");
}

#[test]
fn bookings_are_off_on_a_slurm_that_rota_did_not_set_up() {
    let are_on = |text: &str| load(text).unwrap().why_no_bookings.is_none();
    assert!(are_on("") && are_on("engine = 'slurm'\n[bookings]\nenabled = true"));
    assert!(!are_on("engine = 'slurm'") && !are_on("[bookings]\nenabled = false"));
}

#[test]
fn a_mistake_is_refused_with_its_line_and_a_suggestion() {
    for (text, expected) in [
        (
            "[queue]\nkill_wiat = \"2s\"",
            "rota.toml:2: unknown key `kill_wiat`\n  kill_wiat = \"2s\" (did you mean kill_wait?)",
        ),
        (
            "[limits.accounts]\nvisoin = { gpus = 2 }\n[accounts]\nvision = { users = [] }",
            "rota.toml:2: there is no account called visoin",
        ),
        ("[guard]\nadministrators = ['root']", "(move it above the first [section]; or use"),
        (
            "mode = 'fence'",
            "the key `mode` is in the wrong section\n  mode = 'fence' (put it under [guard]; or use",
        ),
        ("[limits]\ngpus = 2", "(put it under [limits.each_user], or"),
        ("[notices]\nport = 25", "(put it under [notices.mail]; or use"),
        ("[mail]\nport = 25", "(write [notices.mail])"),
        ("[partitions]\nname = 'a'", "(write [[partitions]])"),
        ("administrators = \"cyd\"", "(write a list: [\"cyd\"])"),
        ("[[partitions]]\nname = 'a'\nmax_time = 3d", "(put quotes around it: \"3d\")"),
        ("[guard]\nmode = fence # or watch", "(put quotes around it: \"fence\")"),
        ("[cluster]\nlisten = \"8741\"", "(write \"0.0.0.0:8741\" to let other machines connect"),
        ("[limits]\neach_user = { gpus = -1 }", "rota.toml:2: cannot use this"),
        ("[priority]\nshares = { root = 0 }", "a whole number without quotes, from 1"),
        ("[health]\nprolog = \"rota.toml\"", "rota.toml:2: rota.toml is not an executable file"),
        ("[node]\nmemory = 64", "such as \"16G\""),
        ("[node]\nmemory = \"64\"", "rota.toml:2: cannot use \"64\""),
        ("[[storage.areas]]\nname = \"data\"\npath = \"/data/{usr}\"", "did you mean user?"),
        (
            "[[storage.areas]]\nname = \"scratch\"\npath = \"/scratch\"",
            "rota.toml:3: the scratch area must have a separate folder for each user",
        ),
        ("[people]\nfirst_subordinate_id = 1000", "rota.toml:2: the value must be between"),
        ("[people]\nfirst_uid = 5", "rota.toml:2: the value must be between"),
        ("[people.opkssh]\nclient_id = \"a\"", "add [portal.oidc] to the configuration"),
        ("name = “lab”", "U+201C"),
        (
            "[[partitions]]\nname = \"a\"\nmax_time = \"1h\"\ndefault_time = \"2h\"",
            "rota.toml:4: default_time is longer",
        ),
        (
            "[[partitions]]\nname = \"a\"\n[[partitions]]\nname = \"a\"",
            "rota.toml:4: the earlier partition a has the same name",
        ),
        (
            "[node]\ngpus = [{ type = \"a\", device = \"/etc/passwd\" }]",
            "rota.toml:2: /etc/passwd is not a device",
        ),
    ] {
        let refusal = load(text).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "\u{feff}[accounts]\r\nz = { users = [\"ada\"] }\r\na = { users = [\"ada\"] }\r\n\
                [[partitions]]\r\nname = \"short\"\r\nmax_time = \"04:00:00\"\r\n";
    let site = load(text).unwrap().site;
    assert_eq!(site.accounts_of("ada").collect::<Vec<_>>(), ["z", "a"]);
    assert_eq!((site.partitions[0].is_default, site.partitions[0].default_time), (true, Span::hours(4)));
}

#[test]
fn moving_to_slurm_takes_out_only_the_keys_that_slurm_ignores() {
    let text = "# Our lab.\nengine = 'embedded'\n\n[accounts]\n\
                vision = { users = ['root'], managers = ['root'] }\n\n\
                [limits]\neach_user = { gpus = 1 }\n\n[queue]\nkill_wait = '5s' # Stays.\n";
    let (rewritten, removed) = load(text).unwrap().text_for_slurm(true);
    assert_eq!(removed, ["accounts.vision.users", "limits"]);
    assert_eq!(
        rewritten,
        "# Our lab.\nengine = \"slurm\"\n\n[accounts]\nvision = { managers = ['root'] }\n\n\
         [queue]\nkill_wait = '5s' # Stays.\n"
    );
    assert_eq!(load(text).unwrap().text_for_slurm(false).1, ["limits"]);
}
