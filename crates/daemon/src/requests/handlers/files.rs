//! Requests about users' files, which may be on any of the site's machines: a job's log or result, and
//! whether a folder is the same on two machines.

use std::path::PathBuf;

use linux::folder_identity::FolderIdentity;
use linux::user::Identity;
use model::text::join;
use model::{Failure, Finding, JobId, Kind, OrFail, UnixUser};
use node::messages::NodeCall;
use protocol::{JobFile, LogFile, LogStream, MessageStream, Reply};
use supervisor::Worker;

use crate::requests::connection::{Connection, RequestError};

impl Connection<'_> {
    /// Opens a job's file as the job's owner, on the job's machine. The client gets the open file if both are
    /// on this machine, and otherwise reads it through this connection.
    pub fn open_file(&mut self, id: JobId, file: JobFile) -> Result<(), RequestError> {
        let job = self.inspectable_job(id)?;
        let path = match file {
            JobFile::Log(stream) => slurm_compat::pattern::log_path(&job, stream == LogStream::Error),
            JobFile::Result => job.result_path().ok_or_else(|| {
                Failure::new(Kind::NotFound, format!("job {id} has no result file"))
                    .hint("a result is the JSON that a job writes to the file $ROTA_RESULT")
            })?,
        };
        let opened = match job.booked_node() {
            Some(node) => self.open_on_node(node, &job.owner, path)?,
            None => {
                let owner = self.service.context.settings().users.owner_of_files(&job.owner);
                let opened = Worker::open_as(Identity::of(&owner)?, &path);
                if self.via_node.is_none() {
                    return self.send_descriptor(opened?.into());
                }
                opened.map_err(|failure| failure.at(&self.service.context.settings().site.node.name))?.into()
            }
        };
        self.send_reply(&Reply::FileFollows)?;
        Ok(opened.serve(&mut self.wire)?)
    }

    fn open_on_node(&self, node: &str, owner: &UnixUser, path: String) -> Result<LogFile, Failure> {
        let mut wire =
            MessageStream::new(self.service.fleet.open(node, &NodeCall::ReadFile(owner.clone(), path))?);
        let opened: Result<(), Failure> = wire.receive().or_cannot(|| format!("read from {node}"))?;
        opened.map_err(|failure| failure.at(node))?;
        Ok(LogFile::remote(wire, None))
    }

    /// Returns the name of the machine on which the caller is.
    pub fn callers_machine(&self) -> String {
        self.via_node.clone().unwrap_or_else(|| self.service.context.settings().site.node.name.clone())
    }

    /// Looks at a folder, or else at the user's home, on one machine and with that user's rights.
    pub fn identify_folder(
        &self,
        machine: &str,
        user: &UnixUser,
        path: Option<PathBuf>,
    ) -> Result<FolderIdentity, Failure> {
        if machine == self.service.context.settings().site.node.name {
            launcher::identify_folder(user, path)
        } else {
            self.service.fleet.call(machine, &NodeCall::IdentifyFolder(user.clone(), path))
        }
    }

    /// Says on which machines a home is not the same folder as on the caller's machine. It looks at the
    /// caller's own home, and for root at that of the first ordinary user.
    pub fn compare_homes(&self) -> Vec<Finding> {
        let settings = self.service.context.settings();
        let site = &settings.site;
        let here = self.callers_machine();
        let names =
            [settings.users.member(self.caller.uid).name].into_iter().chain(settings.users.local_users());
        let Some(user) = names.filter_map(|name| settings.users.able_to_log_in(&name)).next() else {
            return Vec::new();
        };
        let home_on = |machine: &str| self.identify_folder(machine, &user, None).ok();
        let nodes = site.other_nodes.iter().filter(|node| site.is_outside_queue(node));
        let others: Vec<&str> = [&site.node]
            .into_iter()
            .chain(nodes)
            .map(|node| node.name.as_str())
            .filter(|name| *name != here)
            .collect();
        let Some(own) = others.first().and_then(|_| home_on(&here)) else { return Vec::new() };
        let compared: Vec<(&str, bool)> =
            others.into_iter().filter_map(|name| Some((name, own.differs_from(&home_on(name)?)))).collect();
        let list = |differs| {
            join(compared.iter().filter(|(_, found)| *found == differs).map(|(name, _)| name), ", ")
        };

        let (separate, shared) = (list(true), list(false));
        let mut findings = Vec::new();
        if !shared.is_empty() {
            findings.push(Finding::ok(
                "homes",
                format!("{}'s home folder on {here} is shared with {shared}", user.name),
            ));
        }
        if !separate.is_empty() {
            findings.push(Finding::note(
                "homes",
                format!("{}'s home folder on {here} is not the same folder as on {separate}", user.name),
                "a job uses the files on the machine where it runs, so copy your files there with rsync",
            ));
        }
        findings
    }
}
