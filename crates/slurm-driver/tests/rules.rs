//! Tests which bookings Slurm's rules allow, on listings in the form that Slurm prints.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

use std::sync::Arc;

use gpurota_slurm_driver::associations::Accounts;
use gpurota_slurm_driver::settings::Settings;
use gpurota_slurm_driver::{SlurmLayout, partitions, reservations};
use model::{
    Booking, BookingId, BookingRequest, BookingStatus, GpuId, GpuRef, Holder, Memory, Node, NodeQueue,
    Period, Recurrence, Span, Time, Uid, UserRef,
};
use scheduler::ExternalRules;

/// The account `speech` is below `vision`. Ada may have no h100, and Bob has the QOS `long` too.
const ASSOCIATIONS: &str = "\
root||||1|normal||||||||
vision|||root|3|normal|gres/gpu=3|||||||1-00:00:00
vision|ada|||1|normal|gres/gpu:h100=0|||||2||1-00:00:00
speech|||vision|1|normal||||||||1-00:00:00
speech|bob|||1|long,normal||||||||1-00:00:00
speech|eve|||1|normal|||0|||||1-00:00:00
";
const QOS: &str = "normal|||||||gres/gpu:v100=0|\nlong|gres/gpu=1||||5-00:00:00|||\n";

/// Reads the accounts from a `sacctmgr` that answers `show configuration` with this text.
fn accounts(configuration: &str) -> Accounts {
    let listing = |words: &[&str]| {
        Ok(match words {
            ["show", "configuration"] => configuration.into(),
            [_, _, "show", "associations", ..] => ASSOCIATIONS.into(),
            [_, _, "show", "qos", ..] => QOS.into(),
            _ => String::new(),
        })
    };
    Accounts::read("lab", listing).unwrap()
}

/// Returns a cluster whose one node is in these partitions, each of which is given by some of its settings.
fn cluster(version: &str, partition_settings: &[&str]) -> (SlurmLayout, Node) {
    let config = format!(
        "SLURM_VERSION = {version}\nAccountingStorageType = accounting_storage/slurmdbd\n\
         AccountingStorageEnforce = associations,limits\n"
    );
    let line =
        |(settings, number)| format!("PartitionName=p{number} {settings} AllowGroups=ALL State=UP QoS=N/A\n");
    let access = partitions::parse(&String::from_iter(partition_settings.iter().zip(1..).map(line)));
    let names = access.iter().map(|partition| partition.name.clone()).collect();
    let queue = NodeQueue::Slurm { partitions: names, reservation_mode: None };
    let layout = SlurmLayout {
        settings: Settings::parse(&config).unwrap(),
        access,
        accounts: Some(Arc::new(accounts(""))),
        ..SlurmLayout::default()
    };
    (layout, Node { name: "node1".into(), queue, ..Node::default() })
}

/// Returns a booking of GPUs of these types. `names` are the holder's Unix groups and then their accounts.
fn booking(user: &str, names: &[&str], kinds: &[&str], hours: u64) -> Booking {
    let user = UserRef { uid: Uid(1000), name: user.into() };
    let gpu = |(kind, index): (&&str, u32)| GpuRef {
        id: GpuId(index.to_string()),
        node: None,
        index,
        kind: kind.to_string(),
    };
    Booking {
        account: "default".into(),
        id: BookingId(1),
        series: None,
        name: None,
        note: String::new(),
        holder: Holder::Person(user.clone(), names.iter().map(|name| name.to_string()).collect()),
        created_by: user,
        created_at: Time(0),
        origin: None,
        period: Period { from: Time(0), until: Time(0) + Span::hours(hours) },
        request: BookingRequest::default(),
        node: "node1".into(),
        gpus: kinds.iter().zip(0..).map(gpu).collect(),
        cpus: 1,
        memory: Memory(0),
        status: BookingStatus::Confirmed,
        slurm_reservation: None,
        exemption: None,
        claimed_at: Time(0),
        used: false,
        revision: 0,
        earlier_gpus: Vec::new(),
        displaced: Vec::new(),
    }
}

fn is_allowed(version: &str, partition_settings: &[&str], user: &str, names: &[&str]) -> bool {
    let (layout, node) = cluster(version, partition_settings);
    layout.check(&booking(user, names, &["a100"], 1), &node, &[]).is_ok()
}

#[test]
fn an_account_does_not_pass_for_the_unix_group_of_the_same_name() {
    assert!(!is_allowed("24.11.5", &["AllowGroups=vision"], "ada", &["users", "vision"]));
    assert!(is_allowed("24.11.5", &["AllowGroups=vision"], "ada", &["vision", "vision"]));
}

#[test]
fn a_partition_admits_by_account_and_by_qos() {
    assert!(is_allowed("24.11.5", &["AllowAccounts=vision"], "bob", &[]));
    assert!(
        !is_allowed("22.05.8", &["AllowAccounts=vision"], "bob", &[]),
        "22.05 ignores the parent account"
    );
    assert!(!is_allowed("24.11.5", &["DenyAccounts=speech"], "bob", &[]));
    assert!(is_allowed("24.11.5", &["AllowQos=long"], "bob", &[]));
    assert!(!is_allowed("24.11.5", &["AllowQos=long"], "ada", &[]));
    assert!(!is_allowed("24.11.5", &[""], "cyd", &[]), "she has no association");
    assert!(!is_allowed("24.11.5", &[""], "eve", &[]), "she may submit no jobs");
}

#[test]
fn hidden_closed_and_lower_partitions_open_no_node() {
    for settings in [&["Hidden=YES"][..], &["RootOnly=YES"], &["State=INACTIVE"]] {
        assert!(!is_allowed("24.11.5", settings, "ada", &[]), "{settings:?}");
    }
    let owned = ["PriorityTier=10 Hidden=YES AllowGroups=owners", "PriorityTier=1"];
    assert!(!is_allowed("24.11.5", &owned, "ada", &[]));
    assert!(is_allowed("24.11.5", &owned, "ada", &["owners"]));
}

#[test]
fn a_booking_must_fit_the_limits_of_one_account_and_qos() {
    let (layout, node) = cluster("24.11.5", &[""]);
    let refusal = |booking: Booking, others: &[&Booking]| {
        layout.check(&booking, &node, others).err().map(|failure| failure.message)
    };
    let ada = |kinds: &[&str], hours| booking("ada", &[], kinds, hours);
    assert_eq!(refusal(ada(&["a100"; 3], 24), &[]), None);
    assert_eq!(
        refusal(ada(&["a100"], 25), &[]).unwrap(),
        "the booking lasts 1d1h, but Slurm limits ada's jobs to 1d"
    );
    assert_eq!(
        refusal(ada(&["h100"], 1), &[]).unwrap(),
        "ada's bookings would have 1 h100 GPU, but Slurm allows at most 0"
    );
    assert_eq!(
        refusal(ada(&["a100"; 2], 1), &[&ada(&["a100"; 2], 5)]).unwrap(),
        "ada's bookings would have 4 GPUs, but Slurm allows at most 3"
    );

    assert!(refusal(ada(&["v100"], 1), &[]).is_some(), "her QOS has none of these in all");

    // The long QOS has more time and fewer GPUs, and the account above Bob's limits him too.
    assert_eq!(refusal(booking("bob", &[], &["a100"], 100), &[]), None);
    assert_eq!(refusal(booking("bob", &[], &["a100"; 3], 10), &[]), None);
    assert!(refusal(booking("bob", &[], &["a100"; 2], 100), &[]).is_some());
    assert!(refusal(booking("bob", &[], &["a100"; 4], 10), &[]).is_some());
}

#[test]
fn an_inherited_limit_is_listed_only_where_it_is_set() {
    let (layout, _) = cluster("24.11.5", &[""]);
    let limits = layout.accounts.unwrap().limits(&layout.access);
    assert_eq!(
        Vec::from_iter(limits.iter().map(ToString::to_string)),
        [
            "account vision may have a time limit of at most 1d",
            "account vision may have at most 3 GPUs",
            "ada may have at most 2 running jobs",
            "eve may have at most 0 queued jobs",
            "with QOS long each user may have at most 1 GPU",
            "with QOS long each user may have a time limit of at most 5d",
        ]
    );
}

#[test]
fn private_data_is_that_of_slurmdbd_and_not_that_of_the_controller() {
    let private_data = |controller: &str, slurmdbd: &str| {
        let configuration = format!(
            "Configuration data as of 2027-03-24T10:30:00\n\
             AccountingStorageType  = accounting_storage/slurmdbd\n\
             PrivateData            = {controller}\n\
             SlurmUserId            = slurm(64030)\n\
             \n\
             SlurmDBD configuration:\n\
             DbdPort                = 6819\n\
             PrivateData            = {slurmdbd}\n\
             SlurmUser              = slurm(64030)\n"
        );
        accounts(&configuration).private_data
    };
    assert_eq!(private_data("none", "jobs,usage"), ["jobs", "usage"]);
    assert_eq!(private_data("jobs", "usage"), ["usage"]);
    assert!(!private_data("jobs", "none").contains(&"jobs".into()));
}

#[test]
fn a_reservation_is_on_the_calendar_if_it_has_nodes_and_a_fixed_time() {
    let read = |settings: &str| {
        let line = format!("ReservationName=r StartTime=1000 EndTime=2000 {settings} Users=root");
        let found = reservations::parse(&line)["r"].external("r", |_| 8)?;
        Some((found.nodes.len(), found.is_partial, found.is_maintenance, found.recurrence))
    };
    assert_eq!(read("Nodes=n[1-3] Flags=MAINT,SPEC_NODES TRES=cpu=24"), Some((3, false, true, None)));
    assert_eq!(read("Nodes=n1 Flags=WEEKDAY TRES=cpu=2"), Some((1, true, false, Some(Recurrence::Weekdays))));
    assert_eq!(read("Nodes=(null) Flags=ANY_NODES TRES=license/x=1"), None);
    assert_eq!(read("Nodes=n1 Flags=TIME_FLOAT TRES=cpu=8"), None);
}
