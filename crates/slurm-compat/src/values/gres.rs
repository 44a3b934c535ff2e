//! Requests for GPUs, in the syntax of Slurm's generic resources (GRES).

use model::text::{excerpt, join};
use model::{Failure, GpuCountScope, GpuRequest, Kind};

use super::{Parsed, is_digits, split_list};

/// Parses `--gres`: `gpu[:type][:count]` or `shard[:type][:count]`, several of them with commas, or `none`.
pub fn parse_gres(text: &str) -> Result<Parsed<Vec<GpuRequest>>, Failure> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(Parsed::exact(vec![GpuRequest { per: GpuCountScope::Node, count: 0, kinds: Vec::new() }]));
    }
    let corrected = join(split_list(text).iter().map(|item| correct_spelling(item)), ",");
    let item = |item: &str| {
        let item = item.trim_start_matches("gres:").trim_start_matches("gres/");
        match item.split_once(':').unwrap_or((item, "1")) {
            ("gpu", rest) => request(rest, GpuCountScope::Node),
            ("shard", rest) => request(rest, GpuCountScope::Shard),
            _ => None,
        }
    };
    let requests = corrected.split(',').map(item).collect::<Option<Vec<_>>>();
    into_parsed(
        text,
        &corrected,
        requests,
        "write gpu:2, gpu:a100:2 for a type, or shard:2 for a part of one GPU",
    )
}

/// Parses `--gpus` and the options like it: `[type:]count`, or several of them with commas.
pub fn parse_gpus(text: &str, per: GpuCountScope) -> Result<Parsed<Vec<GpuRequest>>, Failure> {
    let corrected = join(split_list(text).iter().map(|item| item.trim_start_matches("gpu:")), ",");
    let requests = corrected.split(',').map(|item| request(item, per)).collect::<Option<Vec<_>>>();
    into_parsed(text, &corrected, requests, "write a count, or a type and a count: 2, a100:2")
}

/// Turns the parsed requests into the result. `requests` is `None` if `text` could not be parsed.
fn into_parsed(
    text: &str,
    corrected: &str,
    requests: Option<Vec<GpuRequest>>,
    hint: &str,
) -> Result<Parsed<Vec<GpuRequest>>, Failure> {
    let message = || format!("Invalid generic resource (gres) specification: '{}'", excerpt(text));
    let value = requests.ok_or_else(|| Failure::new(Kind::Input, message()).hint(hint))?;
    // Slurm has no way to offer a choice of types, except as a constraint.
    let choice = value
        .iter()
        .find(|request| request.kinds.len() > 1)
        .map(|request| format!("a count with --constraint='{}'", request.kinds.join("|")));
    Ok(Parsed { value, portable: choice.or((corrected != text).then(|| corrected.into())) })
}

/// Corrects `gpu=2`, `gpus:2` and `GPU:2`, which can only mean `gpu:2`.
fn correct_spelling(item: &str) -> String {
    let item = item.replace('=', ":");
    let (name, rest) = item.split_at(item.find(':').unwrap_or(item.len()));
    if ["gpu", "gpus"].contains(&name.to_ascii_lowercase().as_str()) { format!("gpu{rest}") } else { item }
}

/// Parses `2`, `a100`, `a100:2` or `a100|h100:2`.
fn request(text: &str, per: GpuCountScope) -> Option<GpuRequest> {
    let (kinds, count) = match text.split_once(':') {
        Some(both) => both,
        None if is_digits(text) => ("", text),
        None if text.contains(char::is_alphabetic) => (text, "1"),
        None => return None,
    };
    let is_name = |kind: &String| kind.chars().all(|c| c.is_ascii_alphanumeric() || "_-.+".contains(c));
    let kinds: Vec<String> =
        kinds.split('|').filter(|kind| !kind.is_empty()).map(str::to_lowercase).collect();
    (is_digits(count) && kinds.iter().all(is_name)).then(|| GpuRequest {
        per,
        count: count.parse().unwrap_or(u32::MAX),
        kinds,
    })
}

/// Formats the requests that count GPUs in the way that `per` says, such as `a100:2`. Returns `None` if there
/// are none.
pub fn format_counts(requests: &[GpuRequest], per: GpuCountScope) -> Option<String> {
    show(requests, per, "")
}

/// Formats the same requests as [`format_counts`], as trackable resources: `gres:gpu:a100:2`.
pub fn format_tres(requests: &[GpuRequest], per: GpuCountScope) -> Option<String> {
    show(requests, per, if per == GpuCountScope::Shard { "gres:shard:" } else { "gres:gpu:" })
}

fn show(requests: &[GpuRequest], per: GpuCountScope, prefix: &str) -> Option<String> {
    let shown =
        requests.iter().filter(|request| request.per == per).map(|GpuRequest { count, kinds, .. }| {
            if kinds.is_empty() {
                format!("{prefix}{count}")
            } else {
                format!("{prefix}{}:{count}", kinds.join("|"))
            }
        });
    Some(join(shown, ",")).filter(|shown| !shown.is_empty())
}
