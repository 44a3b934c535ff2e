//! The things that a caller may or may not do, each with one rule.

use model::{Booking, Failure, Hold, Holder, Job, JobEdit, JobSpec, Kind, TimeRequest, Uid};
use protocol::people::Decision;
use protocol::{BookingChange, JobAction};

use crate::caller::{Caller, Channel, PortalLogin};

/// Something that a caller needs leave to do. [`Caller::check`] has the rule for each permission.
#[derive(Clone, Copy)]
pub enum Permission<'a> {
    /// Use the daemon at all, even to read the queue.
    Connect,
    /// Do anything other than read what every user can see.
    Act,
    /// Do something that is only for administrators.
    Administer,

    /// Submit this job.
    Submit(&'a JobSpec),
    /// Read the job's script, command line and logs, and connect to its supervisor.
    Inspect(&'a Job),
    /// Apply the action to the job.
    Control(&'a Job, &'a JobAction),
    /// Connect to the app that the job runs.
    OpenApp(&'a Job),
    /// See the command lines of this user's processes, and the evidence against their strays.
    InspectProcesses(Uid),
    /// Have mail sent about a job. The uid is that of the user that Slurm runs as.
    SendSlurmMail(Uid),

    /// Make a booking for this holder.
    Book(&'a Holder),
    /// Change, hand over or release the booking.
    Amend(&'a Booking, &'a BookingChange),
    /// Book in spite of the house rules.
    OverrideRules,

    /// Get or change one's own means of signing in: a link, a token or an SSH key. Asking for access as an
    /// existing user needs this too.
    SignIn,
    /// Make a means of signing in that would outlive an API token. The text names the action in the refusal.
    OutliveToken(&'static str),
    /// Give someone the means to sign in as another user.
    Impersonate,
    /// Have the daemon run a `rota` command as the caller.
    RunUserCommand,

    /// Invite someone to ask for access.
    Invite,
    /// Give someone access. `is_manager` says whether the caller manages the account that the person is to be
    /// in.
    Grant { is_manager: bool },
    /// Make this decision on someone's access.
    Decide(Relationship, &'a Decision),
    /// Choose someone's machines or partitions, or give them more than the usual time.
    SetUnusualTerms,

    /// Let a machine join the site.
    InviteMachine,
    /// Change system files and services for Slurm, here and on the nodes.
    SetUpSlurm,
    /// Change the files of sshd and PAM, here and on the nodes.
    SetUpSsh,
}

/// How the caller is related to a person whose access they want to decide on.
#[derive(Clone, Copy, Default)]
pub struct Relationship {
    /// The caller is that person.
    pub is_self: bool,
    /// The caller is the person's supervisor or host.
    pub is_sponsor: bool,
    /// The caller manages the person's first account, and the person has no role of their own.
    pub is_manager: bool,
    /// The person has access through a grant, and not through the configuration.
    pub has_grant: bool,
    /// The caller has suspended the person.
    pub has_suspended: bool,
}

impl Caller {
    /// Fails, with the reason, unless the caller has the permission.
    pub fn check(&self, permission: Permission) -> Result<(), Failure> {
        if !matches!(permission, Permission::Connect) {
            self.refuse_read_only()?;
        }
        match permission {
            Permission::Connect => self.check_connect(),
            Permission::Act => Ok(()),
            Permission::Administer => {
                self.refuse_role_through_node()?;
                self.require_administrator("do that")
            }

            Permission::Submit(spec) => self.check_submit(spec),
            Permission::Inspect(job) => self.check_inspect(job),
            Permission::Control(job, action) => self.check_control(job, action),
            Permission::OpenApp(job) => self.check_open_app(job),
            Permission::InspectProcesses(owner) => self.check_inspect_processes(owner),
            Permission::SendSlurmMail(slurm_user) => require(
                self.uid == slurm_user || self.uid == self.users.daemon_uid(),
                "only Slurm can send this kind of email",
            ),

            Permission::Book(holder) => self.check_book(holder),
            Permission::Amend(booking, booking_change) => self.check_amend(booking, booking_change),
            Permission::OverrideRules => self.require_administrator("override the booking rules"),

            Permission::SignIn => self.refuse_role_through_node(),
            Permission::OutliveToken(action) => self.refuse_token(action),
            Permission::Impersonate => self.require_root("let someone sign in as another user"),
            Permission::RunUserCommand => require(
                self.is_through_portal(),
                "only the portal can ask the daemon to run a command for a user",
            ),

            Permission::Invite => self.refuse_decision_through_node(),
            Permission::Grant { is_manager } => {
                self.refuse_decision_through_node()?;
                require(
                    self.is_administrator || is_manager,
                    "only an administrator, or the account's manager, can give access",
                )
            }
            Permission::Decide(relationship, decision) => self.check_decide(relationship, decision),
            Permission::SetUnusualTerms => self
                .require_administrator("choose machines or partitions, or give access for longer than usual"),

            Permission::InviteMachine => {
                self.require_root("add a machine, because a machine that has joined can act as any user")
            }
            Permission::SetUpSlurm => self.require_root("set up Slurm"),
            Permission::SetUpSsh => self.require_root("change sshd's configuration"),
        }
    }

    fn check_connect(&self) -> Result<(), Failure> {
        let daemon = self.users.daemon_uid();
        if daemon == Uid::ROOT || self.uid == daemon {
            return Ok(());
        }
        Err(denied(format!("this Rota daemon runs without root, so only uid {daemon} can use it")))
    }

    fn check_submit(&self, spec: &JobSpec) -> Result<(), Failure> {
        if spec.nice < 0 { self.require_administrator("use a negative --nice") } else { Ok(()) }
    }

    /// Allows only the owner of a job, or an administrator, to look inside the job or to act on it.
    fn check_inspect(&self, job: &Job) -> Result<(), Failure> {
        if self.is_administrator || job.owner.uid == self.uid {
            Ok(())
        } else if self.sees(job) {
            Err(denied(format!("job {} belongs to {}", job.label(), job.owner.name)))
        } else {
            Err(Failure::new(Kind::NoSuchJob, format!("there is no job {}", job.label())))
        }
    }

    fn check_control(&self, job: &Job, action: &JobAction) -> Result<(), Failure> {
        self.check_inspect(job)?;
        // Holding a job again would turn an administrator's hold into the owner's.
        let changes_hold =
            matches!(action, JobAction::Release | JobAction::Hold { .. } | JobAction::Requeue { hold: true });
        if changes_hold && job.hold == Some(Hold::Administrator) {
            self.require_administrator("change a hold that an administrator set")?;
        }
        if matches!(action, JobAction::Suspend | JobAction::Resume) {
            self.require_administrator("suspend or resume a job")?;
        }
        if *action == JobAction::TestSwap {
            self.require_administrator("test the swapping of GPU memory")?;
        }
        if let JobAction::Edit(edits) = action {
            for edit in edits {
                self.check_edit(job, edit)?;
            }
        }
        Ok(())
    }

    fn check_edit(&self, job: &Job, edit: &JobEdit) -> Result<(), Failure> {
        match edit {
            JobEdit::TimeLimit(TimeRequest::Limit(limit)) if *limit <= job.resources.time_limit => Ok(()),
            // A waiting job's new limit is checked as a new job's would be.
            JobEdit::TimeLimit(_) | JobEdit::MoreTime(_) if !job.is_pending() => {
                self.require_administrator("give a running job more time")
            }
            JobEdit::AdminComment(_) => self.require_administrator("write an administrator's comment"),
            JobEdit::Nice(..0) => self.require_administrator("use a negative nice value"),
            _ => Ok(()),
        }
    }

    /// Not even an administrator may open someone else's app.
    fn check_open_app(&self, job: &Job) -> Result<(), Failure> {
        self.check_inspect(job)?;
        if job.owner.uid == self.uid && job.is_app() {
            return Ok(());
        }
        Err(denied(format!("job {} is not one of your apps", job.id)))
    }

    fn check_inspect_processes(&self, owner: Uid) -> Result<(), Failure> {
        if owner == self.uid {
            Ok(())
        } else {
            self.require_administrator("inspect other people's processes")
        }
    }

    fn check_book(&self, holder: &Holder) -> Result<(), Failure> {
        match holder {
            Holder::Person(user, _) if user.uid == self.uid => Ok(()),
            Holder::Person(user, _) => self.require_administrator(&format!("book for {}", user.name)),
            Holder::Group(..) => require(
                self.is_administrator || self.is_organiser,
                "only an administrator, or an organiser who is named in the configuration, can book for a \
                 group",
            ),
            Holder::Maintenance => self.require_administrator("schedule maintenance"),
        }
    }

    /// A person's booking is theirs to change. A group's booking is changed by whoever made it, but every
    /// member of the group may take the booked GPUs back from borrowers.
    fn check_amend(&self, booking: &Booking, booking_change: &BookingChange) -> Result<(), Failure> {
        if matches!(booking_change, BookingChange::Change { force: true, .. }) {
            self.check(Permission::OverrideRules)?;
        }
        let Booking { id, holder, created_by: made_by, .. } = booking;
        let is_holder = holder.includes(self.uid);
        let is_in_charge = match holder {
            Holder::Person(..) => is_holder,
            Holder::Group(..) => made_by.uid == self.uid,
            Holder::Maintenance => false,
        };
        let reclaims = is_holder && matches!(booking_change, BookingChange::Reclaim);
        if self.is_administrator || is_in_charge || reclaims {
            Ok(())
        } else if self.hidden().bookings && !is_holder {
            Err(denied(format!("booking {id} is not yours")))
        } else if matches!(holder, Holder::Group(..)) {
            Err(denied(format!(
                "booking {id} was made by {}, and only that user or an administrator can change it",
                made_by.name
            )))
        } else {
            Err(denied(format!("booking {id} belongs to {holder}")))
        }
    }

    fn check_decide(&self, relationship: Relationship, decision: &Decision) -> Result<(), Failure> {
        let Relationship { is_self, is_sponsor, is_manager, has_grant, has_suspended } = relationship;
        self.refuse_decision_through_node()?;
        require(!is_self, "you can't decide on your own access")?;
        let is_in_charge = self.is_administrator || is_manager;
        let require_in_charge = || {
            require(is_in_charge, "only an administrator, or a manager of this person's account, can do that")
        };
        match decision {
            Decision::Confirm => {
                require(is_sponsor, "only the sponsor whom this person named can confirm the request")
            }
            Decision::Decline(_) | Decision::Renew(_) | Decision::Reinvite => require(
                is_in_charge || is_sponsor,
                "only this person's sponsor, a manager of their account or an administrator can do that",
            ),
            Decision::Approve(_) | Decision::Change(_) | Decision::Remove(_) => require_in_charge(),
            Decision::Suspend { .. } | Decision::CancelJobs => {
                if !has_grant {
                    self.require_administrator("suspend someone who was never given access through Rota")?;
                }
                require_in_charge()
            }
            Decision::Restore => {
                require(
                    self.is_administrator || has_suspended,
                    "only an administrator, or the person who suspended this user, can restore their access",
                )?;
                require_in_charge()
            }
            Decision::Appoint(_) | Decision::Dismiss(_) => {
                self.require_administrator("give or remove a role")
            }
        }
    }

    fn require_administrator(&self, action: &str) -> Result<(), Failure> {
        if self.is_administrator {
            Ok(())
        } else {
            let refusal = denied(format!("only an administrator can {action}"));
            Err(match self.channel {
                Channel::Node { .. } => refusal.hint(format!(
                    "administrator rights work only on the server, so run this on {}",
                    self.server
                )),
                _ => refusal,
            })
        }
    }

    fn require_root(&self, action: &str) -> Result<(), Failure> {
        if self.uid == Uid::ROOT {
            Ok(())
        } else {
            Err(denied(format!("only root can {action}")).hint("run the command with sudo"))
        }
    }

    /// Refuses a caller whose channel allows only reading.
    fn refuse_read_only(&self) -> Result<(), Failure> {
        match self.channel {
            Channel::Portal(PortalLogin::ReadOnly) => {
                Err(denied("a browser cookie alone allows only reading, not this request"))
            }
            Channel::Node { is_person: false } => Err(denied(
                "on a node, root and users who do not exist on the server can only look, and \
                    can't change anything",
            )
            .hint(format!("do this on the server, {}", self.server))),
            Channel::Socket
            | Channel::Node { is_person: true }
            | Channel::Portal(PortalLogin::Session | PortalLogin::Token) => Ok(()),
        }
    }

    /// Refuses an administrator or a manager who has come through a node. Root on that node could otherwise
    /// take over their role.
    fn refuse_role_through_node(&self) -> Result<(), Failure> {
        if self.has_role && self.is_through_node() {
            return Err(denied(
                "administrators and managers can't do this from a node, because the server can't verify who \
                 they are",
            )
            .hint(format!("do this on the server, {}", self.server)));
        }
        Ok(())
    }

    fn refuse_decision_through_node(&self) -> Result<(), Failure> {
        if self.is_through_node() {
            return Err(denied("you can't decide on someone's access from a node")
                .hint("do this in the portal, or on the server (the machine that runs `rota serve`)"));
        }
        Ok(())
    }

    fn refuse_token(&self, action: &str) -> Result<(), Failure> {
        if self.channel == Channel::Portal(PortalLogin::Token) {
            return Err(denied(format!("you can't use a token to {action}")).hint("sign in with a browser"));
        }
        Ok(())
    }
}

fn denied(message: impl Into<String>) -> Failure {
    Failure::new(Kind::Denied, message.into())
}

fn require(is_allowed: bool, refusal: &str) -> Result<(), Failure> {
    if is_allowed { Ok(()) } else { Err(denied(refusal)) }
}
