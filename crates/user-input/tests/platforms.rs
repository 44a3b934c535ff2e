//! Course lists as learning platforms export them, and in languages whose headings are not known.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

use gpurota_user_input::course;
use protocol::people::{ChangeOutcome, EnrolmentBatch};

#[track_caller]
fn people(lines: &[&str]) -> Vec<String> {
    let course = course::parse(lines.join("\r\n").as_bytes()).unwrap();
    assert_eq!(course.problems, []);
    course.people.iter().map(|(_, one)| format!("{}|{}|{}", one.name, one.email, one.user)).collect()
}

#[test]
fn canvas_exports_are_read_without_filler_rows_and_test_students() {
    let gradebook = |zoe: &str, li: &str| {
        people(&[
            "Student,ID,SIS User ID,SIS Login ID,Section,Lab 1 (7),Current Score",
            ",,,,,Manual Posting,",
            "    Points Possible,,,,,10.00,(read only)",
            &format!("\"Müller, Zoë\",11,5001,{zoe},ML 1,8.00,80"),
            &format!("\"Wei, Li\",12,5002,{li},ML 1,,"),
            "\"Student, Test\",98,,teststudent,ML 1,,",
            &format!("\"de prueba, Estudiante\",99,,{},ML 1,,", "0f".repeat(20)),
        ])
    };
    assert_eq!(gradebook("Zoe", "li"), ["Müller, Zoë||zoe", "Wei, Li||li"]);
    assert_eq!(gradebook("zoe@example.org", "li"), ["Müller, Zoë|zoe@example.org|", "Wei, Li||li"]);
    assert_eq!(
        gradebook("zoe@example.org", "li@example.org"),
        ["Müller, Zoë|zoe@example.org|", "Wei, Li|li@example.org|"]
    );
    let groups = "name,canvas_user_id,user_id,login_id,sections,group_name";
    assert_eq!(people(&[groups, "Li Wei,12,5002,li,ML 1,"]), ["Li Wei||li"]);
    assert_eq!(people(&[groups, "Li Wei,12,U5002,li@example.org,ML 1,"]), ["Li Wei|li@example.org|"]);
    let mixed = people(&["login", "zoe@example.org", "bob@example.org", "Li"]);
    assert_eq!(mixed, ["|zoe@example.org|", "|bob@example.org|", "||li"]);
}

#[test]
fn brightspace_exports_lose_their_number_signs() {
    let lines = [
        "OrgDefinedId,Username,Last Name,First Name,Email,Lab Points Grade <Numeric>,End-of-Line Indicator",
        "#0051,#zoe,Müller,Zoë,zoe@example.org,8,#",
        "#0052,#li@example.org,_,Li Wei,,,#",
        "#,#demo_6606,ZZStudent,ZZDemo,,,#",
    ];
    assert_eq!(people(&lines), ["Zoë Müller|zoe@example.org|zoe", "Li Wei|li@example.org|"]);
}

#[test]
fn moodle_exports_are_read_in_any_language() {
    for heading in [
        "\"First name\",\"Last name\",\"ID number\",\"Email address\",Groups",
        "Nombre,Apellido(s),\"Número de ID\",\"Dirección de correo\",Grupos",
        "Etunimi,Sukunimi,Tunnistenumero,Sähköpostiosoite,Ryhmät",
        "Имя,Фамилия,Номер,\"Адрес электронной почты\",Группы",
        "名,姓,IDナンバ,メールアドレス,グループ",
        "Όνομα,Επώνυμο,Μητρώο,Email,Ομάδες",
        "",
    ] {
        let rows =
            ["Zoë,Müller,51,zoe@example.org,Red", "Li,Wei,52,li@example.org,Blue", ",Overall average,,,"];
        let expected = ["Zoë Müller|zoe@example.org|", "Li Wei|li@example.org|"];
        assert_eq!(people(&[&["Deep Learning,,,,", heading], &rows[..]].concat()), expected, "{heading}");
    }
    let worksheet =
        ["Identifiant,\"Nom complet\",\"Adresse de courriel\"", "Participant 7,Li Wei,li@example.org"];
    assert_eq!(people(&worksheet), ["Li Wei|li@example.org|"]);
}

#[test]
fn a_column_is_not_used_against_what_it_holds() {
    assert_eq!(people(&["User,Contact", "Li Wei,li@example.org"]), ["Li Wei|li@example.org|"]);
    assert_eq!(people(&["Student,Mail,Login", "52,yes,li", "Total,,Total"]), ["||li"]);
    assert_eq!(people(&["Login,Supervisor's e-mail", "li,bob@example.org"]), ["||li"]);
    assert_eq!(people(&["Login,Ohjaaja", "li,bob@example.org", "zoe,bob@example.org"]), ["||li", "||zoe"]);
    assert_eq!(people(&["li@example.org", "li@example.org"]), ["|li@example.org|"]);
    assert_eq!(people(&["Private,Email", "wei@example.com,li@example.org"]), ["|li@example.org|"]);
}

#[test]
fn a_bad_row_spoils_only_itself() {
    let list = "name,email\n\nMüller, Zoë,zoe@example.org\n\"Bob,bob@example.org\nLi,li@example.org\n\
                \"C, Cyd\",cyd@example.org\n\"Dee,dee@example.org";
    let course = course::parse(list.as_bytes()).unwrap();
    assert!(course.request(EnrolmentBatch::default()).dry_run);
    let request = course.request(EnrolmentBatch { skips_problems: true, ..EnrolmentBatch::default() });
    assert!(!request.dry_run);

    let lines = request.people.into_iter().map(|person| Ok(person.name)).collect();
    let mut outcome = ChangeOutcome { lines, ..ChangeOutcome::default() };
    course.complete(&mut outcome);
    assert_eq!(
        Vec::from_iter(outcome.lines.into_iter().map(|line| line.unwrap_or_else(|failure| failure.message))),
        [
            "line 3: the line has more columns than the header",
            "line 4: a quote is not closed, at \"Bob,bob@example.org\"",
            "Li",
            "C, Cyd",
            "line 7: a quote is not closed, at \"Dee,dee@example.org\"",
        ]
    );
}
