//! The help, and the manual's links.

use dialect::options::Command;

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
