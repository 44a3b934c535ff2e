//! What people hand in, as they really paste and save it.

use gpurota_user_input::{course, keys, names, secrets};
use proptest::prelude::*;

const KEY: &str = include_str!("keys/ed25519.pub");
const RSA: &str = include_str!("keys/rsa.pub");

fn wrapped(text: &str, width: usize, line_end: &str) -> String {
    let letters = Vec::from_iter(text.trim().chars());
    model::text::join(letters.chunks(width).map(String::from_iter), line_end)
}

#[test]
fn a_key_reads_the_same_however_it_was_pasted() {
    for line in [KEY, RSA, include_str!("keys/ecdsa.pub")] {
        let [kind, data, comment] = Vec::from_iter(line.split_whitespace())[..] else { panic!("{line}") };
        let putty = format!(
            "---- BEGIN SSH2 PUBLIC KEY ----\r\nComment: \"{comment}\"\r\n{}\r\n---- END SSH2 PUBLIC KEY \
             ----\r\n",
            wrapped(data, 64, "\r\n")
        );
        for pasted in [
            format!("\u{feff}  {line}\r\n\r\n{line}"),
            format!("$ cat id.pub\n{line}$ "),
            format!("{kind}\n{} {comment}", wrapped(data, 33, "\n")),
            format!("> {kind}\n> {} {comment}", wrapped(data, 76, "\n> ")),
            format!("```\n{kind}\u{a0}{} {comment}\n```", wrapped(data, 20, " ")),
            format!("\"{}\"", line.trim()),
            putty,
        ] {
            let read = keys::parse(&pasted).unwrap_or_else(|failure| panic!("{pasted}: {failure}"));
            assert_eq!(Vec::from_iter(read.iter().map(ToString::to_string)), [line.trim()], "{pasted}");
        }
    }
    assert_eq!(keys::parse(&format!("{} {}", KEY.trim(), RSA)).unwrap().len(), 2);
    assert_eq!(keys::parse(KEY).unwrap()[0].fingerprint, include_str!("keys/ed25519.fingerprint").trim());
}

#[test]
fn what_is_no_sound_public_key_is_refused_with_its_cause() {
    for (pasted, expected) in [
        (include_str!("keys/rsa-1024.pub").into(), "1024 bits is too weak"),
        (include_str!("keys/dsa.pub").into(), "DSA keys are too weak"),
        (include_str!("keys/ed25519-cert.pub").into(), "this is an SSH certificate"),
        (format!("command=\"/bin/sh -c id\" {KEY}"), "options before the key"),
        (format!("no-pty,from=\"10.*\"\n{KEY}"), "options before the key"),
        (format!("{KEY}cert-authority {RSA}"), "line 2 has options"),
        (format!("{KEY}{}", &RSA[..200]), "line 2: the key is damaged or incomplete"),
        ("ssh-ed25519 me@laptop".into(), "the key after ssh-ed25519 is missing"),
        ("SHA256:abc".into(), "no public SSH key was found"),
        (format!("{KEY}-----BEGIN OPENSSH PRIVATE KEY-----\nsecret"), "THAT IS A PRIVATE KEY"),
        ("PuTTY-User-Key-File-3: ssh-ed25519\nsecret".into(), "THAT IS A PRIVATE KEY"),
        ("b3BlbnNzaC1rZXktdjEAAAAAsecret".into(), "THAT IS A PRIVATE KEY"),
        ("x".repeat(70_000), "limit of 64 kB"),
    ] {
        let refusal = keys::parse(&pasted).unwrap_err().to_string();
        assert!(refusal.contains(expected) && !refusal.contains("secret"), "{refusal}");
    }
}

#[test]
fn a_certificate_that_has_ended_is_noticed() {
    use gpurota_user_input::certificate::{Expiry, expiry};
    let text = include_str!("keys/ed25519-cert.pub");
    let end = model::Time(1_798_761_600_000);
    assert_eq!(expiry(text, end), Some(Expiry::Certificate(end)));
    assert_eq!((expiry(text, end - model::Span::SECOND), expiry(KEY, end)), (None, None));
}

fn people(saved: &[u8]) -> Result<Vec<String>, String> {
    let course = course::parse(saved).map_err(|failure| failure.message)?;
    Ok(course.people.iter().map(|(_, one)| format!("{}|{}|{}", one.name, one.email, one.user)).collect())
}

#[test]
fn a_course_list_reads_the_same_from_every_program() {
    let expected = ["Zoë Müller|zoe@example.org|", "Li Wei|li@example.org|"];
    let wide = Vec::from_iter(
        "\u{feff}Name\tE-mail\r\nZoë Müller\tzoe@example.org\r\nLi Wei\tli@example.org"
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    let savings: [&[u8]; 5] = [
        "name,email\nZoë Müller,zoe@example.org\nLi Wei,li@example.org\n".as_bytes(),
        b"sep=;\r\nDeep Learning, spring\r\n\r\nVorname;Name;Matrikel;E-Mail-Adresse;\r\n\
          Zo\xeb;M\xfcller;1;Zoe@Example.org ;\r\n;;;;\r\nLi;Wei;2;mailto:li@example.org;\r\nTotal;;2;;\r\n",
        "\u{feff}\"First name\",\"Last name\",\"Email address\",Groups\nZoë,Müller,zoe@example.org,\"A, \
         B\"\nLi,Wei,Li Wei <li@example.org>,\nLi,Wei,li@example.org,\n"
            .as_bytes(),
        "Student,Email,SIS Login ID\n\"Zoë\nMüller\",zoe@example.org,-\nStudent,Email,SIS Login ID\nLi Wei,\
         li@example.org,#N/A"
            .as_bytes(),
        &wide,
    ];
    for saved in savings {
        assert_eq!(people(saved).unwrap(), expected, "{}", String::from_utf8_lossy(saved));
    }
    assert_eq!(
        people(b"zoe@example.org\nli@example.org").unwrap(),
        ["|zoe@example.org|", "|li@example.org|"]
    );
}

#[test]
fn a_course_list_that_could_be_misread_is_refused() {
    for (saved, expected) in [
        ("name,email\nMüller, Zoë,zoe@example.org", "line 2: the line has more columns than the header"),
        ("name,email\n\"Zoë,zoe@example.org", "line 2: a quote is not closed"),
        ("email,mail\na@example.org,b@example.org", "the column email or the column mail"),
        ("Zoë,zoe@example.org,bob@example.org", "the column 2 or the column 3"),
        ("Zoë,zoe", "no column of email addresses or user names"),
        ("name,user_id\nZoë,5001", "no column of email addresses or user names"),
        ("name,email\n", "does not list any people"),
        ("PK\u{3}\u{4}\0", "is a spreadsheet workbook"),
    ] {
        let refusal = people(saved.as_bytes()).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn secrets_are_hidden_and_the_rest_of_a_log_is_not() {
    let variables =
        [("WANDB_API_KEY".to_owned(), "opensesame".to_owned()), ("HOME".into(), "/home/ada".into())];
    for (line, expected) in [
        ("export HF_TOKEN=abc; run", "export HF_TOKEN=[hidden]; run"),
        ("train.py --api-key abc --lr 0.1", "train.py --api-key [hidden] --lr 0.1"),
        (r#"{"password": "a b", "seed": 1}"#, r#"{"password": [hidden], "seed": 1}"#),
        ("git clone https://ada:abc@example.org/x", "git clone https://ada:[hidden]example.org/x"),
        ("Authorization: Bearer abc.def", "Authorization: [hidden]"),
        ("http://127.0.0.1:8888/?token=abc&x=1", "http://127.0.0.1:8888/?token=[hidden]&x=1"),
        ("login('hf_abcdefghijklmnopqrst')", "login('[hidden]')"),
        ("wandb login 0123456789abcdef0123456789abcdef01234567", "wandb login [hidden]"),
        ("using opensesame in /home/ada", "using [hidden] in /home/ada"),
        ("a\n-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----\nb", "a\n[hidden]\nb"),
    ] {
        assert_eq!(secrets::mask(line, variables.clone()), expected);
    }
    let plain = format!(
        "KeyError: 'max_tokens=512' tokenizer: bert /home/ada/models/run-1/checkpoint.pt\n{}",
        "=".repeat(40)
    );
    assert_eq!(secrets::mask(&plain, variables), plain);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_surrounds_a_key_it_is_written_as_one_plain_line(
        before in "\\PC{0,8}",
        after in "(?s).{0,30}",
    ) {
        for key in keys::parse(&format!("{before}\n{} {after}", KEY.trim())).unwrap_or_default() {
            let line = key.to_string();
            prop_assert!(line.starts_with("ssh-ed25519 AAAA"), "{line:?}");
            prop_assert!(!line.contains(char::is_control), "{line:?}");
        }
    }

    #[test]
    fn an_address_can_never_be_a_second_header_or_recipient(text in "[a-c@.<>,;\"\r\n: ]{0,14}") {
        if let Ok(address) = names::parse_email(&text) {
            prop_assert!(address.chars().all(|c| "abc@.".contains(c)) && address.matches('@').count() == 1);
        }
    }

    #[test]
    fn no_course_list_panics(text in "(email|name|[,;\t\"\r\n@.aé]){0,30}") {
        prop_assert!(course::parse(text.as_bytes()).map_or(true, |course| !course.people.is_empty()));
    }
}
