//! What the JSON API does. The pages' script calls the same routes.

pub(crate) mod account;
pub(crate) mod admin;
pub(crate) mod apps;
pub(crate) mod bookings;
pub(crate) mod files;
pub(crate) mod jobs;
pub(crate) mod people;
pub(crate) mod software;
pub(crate) mod submit;
pub(crate) mod usage;

use model::{Failure, GpuId, Site};
use serde_json::json;

use crate::call::{Answer, Call, json};

fn done() -> Answer {
    json(json!({}))
}

/// Such as `0,1` or `node2:0`.
fn cards(call: &Call, site: &Site) -> Result<Vec<GpuId>, Failure> {
    call.text("gpu")
        .iter()
        .flat_map(|list| list.split(','))
        .map(|name| site.find_gpu(name).map(|gpu| gpu.id.clone()))
        .collect()
}

fn machine(call: &Call, site: &Site) -> Result<Option<String>, Failure> {
    call.text("node").map(|name| site.find_node(name.trim()).map(|node| node.name.clone())).transpose()
}

pub(crate) fn status(call: &mut Call) -> Answer {
    let lab = call.lab()?;
    json(views::status::json(&lab.cluster, &lab.cluster.each(), lab.wall.now))
}
