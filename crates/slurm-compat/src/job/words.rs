//! Splitting a directive into words. Quotes, backslashes and comments are read as Slurm reads them. The curly
//! quotes and odd spaces of web pages are read as their writers meant them.

use model::{Failure, Kind};

/// The words of a directive.
#[derive(Debug, Default)]
pub(super) struct Words {
    pub words: Vec<String>,
    /// A phrase for each kind of character that was corrected, such as "curly quotes".
    pub corrections: Vec<&'static str>,
}

pub(super) fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{ad}')
}

/// Returns the characters that can end a quotation which `c` begins, or `None` if `c` begins none.
fn closing_quotes(c: char) -> Option<&'static str> {
    match c {
        '"' => Some("\""),
        '\'' => Some("'"),
        '“' | '”' | '„' => Some("”“\""),
        '‘' | '‚' => Some("’‘'"),
        _ => None,
    }
}

pub(super) fn split_words(text: &str) -> Result<Words, Failure> {
    let mut found = Words::default();
    let mut word = None::<String>;
    let mut quote = None::<&str>;
    let mut note_correction = |what| {
        if !found.corrections.contains(&what) {
            found.corrections.push(what);
        }
    };
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (quote, closing_quotes(c)) {
            _ if c == '\\' => word.get_or_insert_default().extend(chars.next()),
            (Some(ends), _) if ends.contains(c) => quote = None,
            (Some(_), _) => word.get_or_insert_default().push(c),
            (None, Some(ends)) => {
                if !c.is_ascii() {
                    note_correction("curly quotes");
                }
                word.get_or_insert_default();
                quote = Some(ends);
            }
            _ if c == '#' => break,
            _ if is_invisible(c) => note_correction("an invisible character"),
            _ if c.is_whitespace() => {
                if !c.is_ascii() {
                    note_correction("a no-break space");
                }
                found.words.extend(word.take());
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    if quote.is_some() {
        return Err(Failure::new(Kind::Input, "Unmatched quote in a directive").hint("add the closing quote"));
    }
    found.words.extend(word);
    Ok(found)
}
