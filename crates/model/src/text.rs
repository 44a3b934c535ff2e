//! Helpers for wording messages, and for matching the names that people type.

use std::borrow::Cow;
use std::fmt::Display;

/// Replaces the characters that could move the cursor, change colours or reorder text on another user's
/// terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let harmful = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.contains(harmful) { text.replace(harmful, "?").into() } else { text.into() }
}

/// Returns the choice that `typed` most likely misspells, if any is close.
pub fn nearest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if typed.len() > 64 {
        return None;
    }
    let typed = typed.to_lowercase();
    let distance = |choice: &str| strsim::damerau_levenshtein(&typed, &choice.to_lowercase());
    let best = choices.into_iter().min_by_key(|choice| distance(choice))?;
    (distance(best) <= (typed.len() / 3).max(1)).then_some(best)
}

/// Returns a hint for a name that is not among `choices`. It names the nearest choice, or else all of them.
pub fn suggest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<&str> = choices.into_iter().collect();
    match nearest(typed, choices.iter().copied()) {
        Some(best) => format!("did you mean {best}?"),
        None if choices.is_empty() => "there is nothing to choose from here".into(),
        None => format!("choose from {}", choices.join(", ")),
    }
}

/// Returns the number with its noun: "1 GPU", "2 GPUs".
pub fn count(n: impl TryInto<u64>, noun: &str) -> String {
    let n = n.try_into().unwrap_or(u64::MAX);
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Lists GPUs by their indices: "GPU 0", "GPUs 0, 1 and 3".
pub fn gpus(numbers: &[u32]) -> String {
    match numbers {
        [] => "no GPU".into(),
        [only] => format!("GPU {only}"),
        [others @ .., last] => format!("GPUs {} and {last}", join(others, ", ")),
    }
}

/// Formats a number of bytes: "512K", "1.5G".
pub fn size(bytes: u64) -> String {
    let (unit, shift) = [("T", 40), ("G", 30), ("M", 20), ("K", 10)]
        .into_iter()
        .find(|(_, shift)| bytes >> shift > 0)
        .unwrap_or(("B", 0));
    let amount = bytes as f64 / (1_u64 << shift) as f64;
    if amount < 100.0 {
        format!("{amount:.1}").trim_end_matches(".0").to_owned() + unit
    } else {
        format!("{amount:.0}{unit}")
    }
}

/// Returns at most `max_chars` characters of the text. If some are left out, the last one is an ellipsis.
pub fn shorten(text: &str, max_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(max_chars).is_none() {
        return text.into();
    }
    text.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// Returns whether `text` matches `pattern`, in which each `*` stands for any text.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |left, piece| Some(left.split_once(piece)?.1)))
        .is_some()
}

/// Returns whether the name is safe to put in lists, patterns and file names.
pub fn is_plain_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.+".contains(c))
}

/// The hint for a name that [`is_plain_name`] refuses.
pub const PLAIN_NAME_HINT: &str = "use up to 64 letters, digits, dots, dashes and underscores";

/// Returns the start of a long value, for quoting in a message.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// Splits "1.5G" into its number and the rest. Signs and exponents are not numbers here.
pub(crate) fn leading_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, text[end..].trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_are_defused() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}b\u{202e}"), "a?[2J??b?");
        assert_eq!(printable("naïve"), "naïve");
    }

    #[test]
    fn only_close_names_are_suggested() {
        assert_eq!(suggest("partiton", ["partition", "priority"]), "did you mean partition?");
        assert_eq!(suggest("colour", ["gpu", "study"]), "choose from gpu, study");
    }
}
