//! Finds the machine and the GPUs that a calendar event names in its location or its title.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use model::text::{excerpt, join};
use model::{BookingRequest, Gpu, GpuId, GpuRequirement, Node};
use regex_lite::Regex;

/// Returns what to book for an event, or the reason why that is not clear. GPUs are named as "GPU 1" or
/// "node1:1", and are those of `default` if no machine is named. Failing that, it asks for one GPU, of a type
/// that the event names or of any type.
pub(crate) fn read(
    location: &str,
    title: &str,
    nodes: &[&Node],
    default: &Node,
) -> Result<BookingRequest, String> {
    let (location, title) = (location.to_lowercase(), title.to_lowercase());
    let named_in = |text: &str| -> Vec<&Node> {
        nodes
            .iter()
            .copied()
            .filter(|node| names(node).any(|name| find(text, &name).next().is_some()))
            .collect()
    };
    let in_location = named_in(&location);
    let named = match &(if in_location.is_empty() { named_in(&title) } else { in_location })[..] {
        [] => None,
        [only] => Some(*only),
        several => {
            let names = join(several.iter().map(|node| &node.name), ", ");
            return Err(format!(
                "the event names several machines ({names}), but a booking can be on only one machine"
            ));
        }
    };
    let node = named.unwrap_or(default);
    let text = without_machines(&format!("{location} {title}"), nodes, node);
    let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    // A GPU that the machine lacks is refused by name, and not replaced by another.
    let id = |index: usize| node.gpus.get(index).map_or(GpuId(index.to_string()), |gpu| gpu.id.clone());
    let gpu_ids = Vec::from_iter(gpu_numbers(&text)?.into_iter().map(id));
    let is_kind = |word: &&&str| nodes.iter().flat_map(|node| &node.gpus).any(|gpu| gpu.is_kind(word));
    let kinds = words
        .iter()
        .filter(|word| **word != Gpu::UNTYPED)
        .filter(is_kind)
        .map(|word| word.to_string())
        .collect();
    let any = GpuRequirement { count: 1, kinds, min_memory: None };
    Ok(BookingRequest {
        gpus: Vec::from_iter((gpu_ids.is_empty() && !node.gpus.is_empty()).then_some(any)),
        gpu_ids,
        node: named.map(|node| node.name.clone()),
        ..BookingRequest::default()
    })
}

/// Returns the numbers of the GPUs that the text names, as in "gpu 1", "gpus 0,2", "gpu 0 and 1" or "gpu0-3".
fn gpu_numbers(text: &str) -> Result<BTreeSet<usize>, String> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:\b|_)(?:gpus?|cuda)[\W_]*(\d{1,3}(?: *(?:[-–,+&/]|and) *\d{1,3}\b)*)(?:\b|_)")
            .expect("the pattern is valid")
    });
    let mut numbers = BTreeSet::new();
    for list in LIST.captures_iter(text).filter_map(|found| found.get(1)) {
        // In "gpu 1 - 2 hours", the last number belongs to the word after it.
        if list.as_str().contains(' ') && text[list.end()..].trim_start().starts_with(char::is_alphabetic) {
            return Err(format!("it is not clear which GPUs '{}' means", excerpt(&text[list.start()..])));
        }
        for part in list.as_str().replace("and", ",").split([',', '+', '&', '/']) {
            let ends =
                Vec::from_iter(part.split(['-', '–']).filter_map(|end| end.trim().parse::<usize>().ok()));
            match ends[..] {
                [only] => numbers.extend([only]),
                [first, last] if first < last => numbers.extend(first..=last),
                _ => return Err(format!("'{}' is not a range of GPUs", excerpt(part))),
            }
        }
    }
    Ok(numbers)
}

/// Returns a machine's names in lower case. Its host name is first, because it may begin with the other.
fn names(node: &Node) -> impl Iterator<Item = String> {
    [&node.host, &node.name].into_iter().filter(|name| !name.is_empty()).map(|name| name.to_lowercase())
}

/// Returns the places at which the text has this name as a whole word.
fn find<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_part_of_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    text.match_indices(name).map(|(at, _)| at).filter(move |at| {
        !text[..*at].ends_with(is_part_of_name) && !text[at + name.len()..].starts_with(is_part_of_name)
    })
}

/// Takes out the names of machines, so that one called gpu2 is not read as a GPU. On the `chosen` machine,
/// "node1:0" becomes "gpu 0".
fn without_machines(text: &str, nodes: &[&Node], chosen: &Node) -> String {
    let mut text = text.to_owned();
    for node in nodes {
        // On a machine that is simply called gpu, "GPU 1" must keep its meaning.
        for name in names(node).filter(|name| name != "gpu") {
            for at in Vec::from_iter(find(&text, &name)).into_iter().rev() {
                let end = at + name.len();
                let has_number =
                    text[end..].strip_prefix(':').is_some_and(|rest| rest.starts_with(char::is_numeric));
                text.replace_range(
                    at..end,
                    if has_number && node.name == chosen.name { "gpu" } else { "machine" },
                );
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(location: &str, title: &str) -> Result<String, String> {
        let node = |name: &str, kind: &str| {
            let gpu = |index| Gpu {
                id: GpuId(format!("{name}:{index}")),
                index,
                kind: kind.into(),
                node: None,
                model: String::new(),
                vendor: model::Vendor::Nvidia,
                memory: None,
                uuid: None,
                ordinal: index,
                devices: Vec::new(),
                near_cores: Vec::new(),
                shards: 0,
                hardware: Default::default(),
            };
            let host = format!("{name}.example.org");
            Node { name: name.into(), host, gpus: (0..4).map(gpu).collect(), ..Node::default() }
        };
        let nodes = [node("node1", "a100"), node("gpu2", "titanx")];
        let request = read(location, title, &nodes.each_ref(), &nodes[0])?;
        let any = request.gpus.iter().map(|need| format!("any({})", need.kinds.join(",")));
        Ok(join(request.node.into_iter().chain(request.gpu_ids.into_iter().map(|id| id.0)).chain(any), " "))
    }

    #[test]
    fn an_event_is_booked_on_the_machine_that_it_names() {
        for (location, title, expected) in [
            ("", "Training", "any()"),
            ("Node1", "Training", "node1 any()"),
            ("", "Training on gpu2.", "gpu2 any()"),
            ("gpu2.example.org", "GPU 1", "gpu2 gpu2:1"),
            ("gpu2:0 gpu2:3", "", "gpu2 gpu2:0 gpu2:3"),
            ("", "gpu2: 3 days", "gpu2 any()"),
            ("node1", "Moved from gpu2", "node1 any()"),
            ("node1", "On a titanx", "node1 any(titanx)"),
            ("node10", "On a titanx", "any(titanx)"),
            ("", "gpu3", "node1:3"),
            ("", "GPU 0,2 for the deadline", "node1:0 node1:2"),
            ("", "GPUs 1-3", "node1:1 node1:2 node1:3"),
            ("gpu2:0 and 1", "", "gpu2 gpu2:0 gpu2:1"),
            ("", "cuda:1, 2 (thesis)", "node1:1 node1:2"),
        ] {
            assert_eq!(request(location, title).as_deref(), Ok(expected), "{location} | {title}");
        }
        assert!(request("", "GPU 1 - 2 hours").unwrap_err().contains("not clear which GPUs"));
        assert!(request("node1, gpu2", "").unwrap_err().contains("several machines (node1, gpu2)"));
    }
}
