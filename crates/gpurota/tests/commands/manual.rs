//! Tests the help, and the manual's links.

use std::path::{Path, PathBuf};

use slurm_compat::options::Command;

use crate::lab::Lab;

#[test]
fn every_command_answers_help_and_version_by_both_names() {
    let lab = Lab::stopped();
    for name in Command::programs().map(Command::name) {
        assert!(lab.ok(&format!("{name} --help")).starts_with(&format!("Usage: {name} ")));
        assert!(lab.ok(&format!("rota {name} --version")).starts_with("slurm 22.05"));
        assert!(lab.ok("rota --help").contains(name));
    }
}

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = entries.flat_map(|path| if path.is_dir() { pages_in(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// Returns the anchors of a page's headings, as GitHub names them.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ')).map(
        |heading| {
            heading
                .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
                .replace(' ', "-")
                .to_lowercase()
        },
    )
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked_to() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap();
    let mut unreached = pages_in(&root.join("docs"));
    let mut broken = Vec::new();
    let top_pages = Vec::from(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| root.join(name)));
    for page in [unreached.clone(), pages_in(&root.join("tests")), top_pages].concat() {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
            let has_anchor = |path: &PathBuf| {
                anchor.is_empty() || anchors(&std::fs::read_to_string(path).unwrap()).any(|own| own == anchor)
            };
            match target.canonicalize().ok().filter(has_anchor) {
                Some(target) => unreached.retain(|other| *other != target || *other == page),
                None => broken.push(format!("{}: {link}", page.display())),
            }
        }
    }
    assert_eq!((broken, unreached), (Vec::new(), Vec::new()));
}
