//! The checks of `rota doctor` that only the daemon can make.

use std::path::Path;

use config::Settings;
use model::{Finding, Memory, Span, Time};
use protocol::HealthReport;
use store::LAST_BACKUP;

use crate::requests::connection::Connection;

const MIN_FREE_SPACE: Memory = Memory::gib(1);
const MAX_BACKUP_AGE: Span = Span::days(7);

impl Connection<'_> {
    /// Runs the checks that the caller may see.
    pub fn health_report(&self) -> HealthReport {
        let service = self.service;
        let settings = self.service.context.settings();
        let source = service.settings_manager.source();
        let machine = launcher::check_machine(&settings, source, "rota", self.caller.is_administrator);
        let mut findings = vec![match service.portal.url() {
            Ok(url) => Finding::ok("portal", format!("available at {url}")),
            Err(failure) if settings.portal.listen.is_none() => Finding::ok("portal", failure.message),
            Err(failure) => Finding::from_failure("portal", failure, "see the Rota daemon's log"),
        }];
        findings.extend(service.metrics.finding());
        findings.extend(machine.findings);
        if self.caller.is_administrator {
            findings.extend([
                check_state_disk(&service.paths.state),
                self.check_backup(&settings),
                self.check_mail_server(&settings),
            ]);
            if self.caller.uid != protocol::socket::own_uid() {
                let message =
                    "the database is checked for damage only when you run this command as the daemon's user";
                findings.push(Finding::note("store", message, "run `sudo rota doctor`"));
            }
            let remedy = "fix this problem, and then run `rota people provision`";
            let problems = service.registry.problems();
            findings.extend(problems.into_iter().map(|problem| Finding::problem("people", problem, remedy)));
        } else {
            let message = "the database, email and the configuration are checked only when an administrator \
                runs this command";
            findings.push(Finding::note("store", message, "run `sudo rota doctor`"));
        }
        HealthReport { findings, devices: machine.devices }
    }

    fn check_backup(&self, settings: &Settings) -> Finding {
        let now = self.service.context.now();
        let remedy = "run `systemctl status rota-backup.timer` to check the nightly backup, or run `rota \
            admin backup FILE` every night";
        let state = &self.service.paths.state;
        match state.join(LAST_BACKUP).metadata().and_then(|marker| marker.modified()).map(Time::from) {
            Ok(at) if now.since(at) < MAX_BACKUP_AGE => Finding::ok(
                "backup",
                format!("the last backup was at {}", settings.wall_clock(now).format_time(at)),
            ),
            Ok(at) => Finding::note(
                "backup",
                format!("the last backup was {} ago", now.since(at).roughly()),
                remedy,
            ),
            Err(_) => Finding::note("backup", "there is no backup yet", remedy),
        }
    }

    fn check_mail_server(&self, settings: &Settings) -> Finding {
        let Some(mail) = &settings.notices.mail else {
            let message =
                "email is not set up, so people see notices only in their terminals and in the portal";
            return Finding::note("mail", message, "add [notices.mail] to the configuration");
        };
        match crate::delivery::check_mail_server(mail, settings.notices.authorities.as_deref()) {
            Ok(()) => Finding::ok(
                "mail",
                format!("the mail server {}:{} accepts Rota's connection", mail.server, mail.port),
            ),
            Err(message) => Finding::problem(
                "mail",
                message,
                "check [notices.mail] in the configuration, and then run `rota admin outbox --test`",
            ),
        }
    }
}

/// Checks that the state folder is on a local disk with enough free space.
fn check_state_disk(state: &Path) -> Finding {
    const NFS_SUPER_MAGIC: u32 = 0x6969;
    let folder = state.display();
    let remedy = "free some space on that disk: when it is full, no job can be submitted or started";
    let Ok(disk) = rustix::fs::statfs(state) else {
        return Finding::problem(
            "store",
            format!("cannot read the disk that contains {folder}"),
            "check that disk",
        );
    };
    let free = Memory::from_bytes(disk.f_bavail.saturating_mul(disk.f_bsize as u64));
    if disk.f_type as u32 == NFS_SUPER_MAGIC {
        return Finding::problem(
            "store",
            format!("{folder} is on NFS"),
            "move the folder to a local disk, and give its new path with --state",
        );
    }
    let message = format!("{folder} has {} free", free.roughly());
    if free < MIN_FREE_SPACE {
        Finding::problem("store", message, remedy)
    } else {
        Finding::ok("store", message)
    }
}
