//! Reading text files in whichever way an editor saved them.
//!
//! `encoding_rs` does all decoding. It does not recognise UTF-16 without a byte-order mark, nor tell UTF-8
//! from Windows-1252, so those two choices are made here. They are fixed rules, because a statistical
//! detector can misread a short script or list.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use model::{Failure, Kind};

/// The start of a terminal's colour code.
const COLOUR: &[u8] = b"\x1b[";

/// The contents of a text file, without the marks that editors and terminals leave.
#[derive(Debug, Default)]
pub struct Normalized {
    /// The text, with Unix line ends and no byte-order mark. Bytes that aren't UTF-8 are left as they are,
    /// so that a script reaches its shell unchanged.
    pub bytes: Vec<u8>,
    /// A phrase for each thing that was converted or removed, such as "Windows line endings".
    pub changes: Vec<&'static str>,
}

/// Returns the text of a file, with Unix line ends. Fails if the file is not text.
pub fn read_text(saved: &[u8]) -> Result<String, Failure> {
    Ok(decode(&normalize(saved)?.bytes).into_owned())
}

/// Decodes normalized bytes: as UTF-8 if they are valid, and otherwise as Windows-1252, which is what other
/// files nearly always are.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let encoding = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    encoding.decode_without_bom_handling(bytes).0
}

/// Converts UTF-16 to UTF-8 and line ends to Unix's, and removes a byte-order mark, an end-of-file mark and
/// colour codes. Fails if the file is not text.
pub fn normalize(saved: &[u8]) -> Result<Normalized, Failure> {
    let mut file = without_utf16_or_bom(saved)?;
    file.remove_end_of_file_mark();
    if file.bytes.contains(&0) {
        return Err(Failure::new(Kind::Input, "the file is not a text file: it contains NUL bytes"));
    }
    file.convert_line_ends();
    file.remove_colour_codes();
    Ok(file)
}

fn without_utf16_or_bom(saved: &[u8]) -> Result<Normalized, Failure> {
    let (encoding, bom_length) = match (Encoding::for_bom(saved), saved) {
        (Some(marked), _) => marked,
        (None, [1..=127, 0, 1..=127, 0, ..]) => (UTF_16LE, 0),
        (None, [0, 1..=127, 0, 1..=127, ..]) => (UTF_16BE, 0),
        (None, _) => return Ok(Normalized { bytes: saved.into(), changes: Vec::new() }),
    };
    let body = &saved[bom_length..];
    if encoding == UTF_8 {
        return Ok(Normalized { bytes: body.into(), changes: vec!["a byte-order mark"] });
    }
    let text = encoding.decode_without_bom_handling_and_without_replacement(body).ok_or_else(|| {
        Failure::new(Kind::Input, "the file looks like UTF-16 text, but is damaged")
            .hint("save the file as UTF-8")
    })?;
    Ok(Normalized { bytes: text.into_owned().into_bytes(), changes: vec!["UTF-16"] })
}

impl Normalized {
    /// Removes the Ctrl-Z with which DOS editors end a file, and the zeros with which some crashes pad one.
    fn remove_end_of_file_mark(&mut self) {
        let padding = self.bytes.iter().rev().take_while(|byte| matches!(byte, 0 | 0x1a)).count();
        if padding > 0 {
            self.bytes.truncate(self.bytes.len() - padding);
            self.changes.push("an end-of-file mark");
        }
    }

    fn convert_line_ends(&mut self) {
        if self.bytes.windows(2).any(|pair| pair == b"\r\n") {
            let lines: Vec<&[u8]> =
                self.bytes.split(|&byte| byte == b'\n').map(without_final_returns).collect();
            self.bytes = lines.join(&b'\n');
            self.changes.push("Windows line endings");
        } else if self.bytes.contains(&b'\r') && !self.bytes.trim_ascii_end().contains(&b'\n') {
            for byte in self.bytes.iter_mut().filter(|byte| **byte == b'\r') {
                *byte = b'\n';
            }
            self.changes.push("classic Mac line endings");
        }
    }

    fn remove_colour_codes(&mut self) {
        if self.bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(COLOUR)) {
            self.bytes =
                self.bytes.split_inclusive(|&byte| byte == b'\n').flat_map(without_colours).collect();
            self.changes.push("a terminal's colour codes");
        }
    }
}

fn without_final_returns(mut line: &[u8]) -> &[u8] {
    while let Some(shorter) = line.strip_suffix(b"\r") {
        line = shorter;
    }
    line
}

/// Removes the colour codes from a line that begins with one, since that line was saved from a terminal.
/// Any other line keeps its codes, because it may be meant to print them.
fn without_colours(line: &[u8]) -> Vec<u8> {
    if !line.starts_with(COLOUR) {
        return line.into();
    }
    let after_code = |part: &[u8]| {
        let digits = part.iter().skip(1).take_while(|byte| byte.is_ascii_digit() || **byte == b';').count();
        part.get(digits + 2..).unwrap_or_default().to_vec()
    };
    line.split(|&byte| byte == COLOUR[0]).flat_map(after_code).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let wide = |unit: fn(u16) -> [u8; 2]| {
            "\u{feff}é=1\r\nb\r\n".encode_utf16().flat_map(unit).collect::<Vec<u8>>()
        };
        let savings: [&[u8]; 7] = [
            b"\x1b[1;32m\xc3\xa9=1\x1b[0m\nb\n",
            b"\xc3\xa9=1\nb\n",
            b"\xef\xbb\xbf\xc3\xa9=1\r\nb\r\r\n\x1a",
            b"\xc3\xa9=1\rb\r",
            b"\xe9=1\nb\n",
            &wide(u16::to_le_bytes),
            &wide(u16::to_be_bytes),
        ];
        for saved in savings {
            assert_eq!(read_text(saved).unwrap(), "é=1\nb\n");
        }
        assert_eq!(normalize(b"printf 'a\rb'\necho\n").unwrap().bytes, b"printf 'a\rb'\necho\n");
        assert!(normalize(b"\x7fELF\0\0x").is_err());
    }

    #[test]
    fn utf16_is_read_without_a_mark_and_refused_when_damaged() {
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            let wide: Vec<u8> = "name=Zoë 🙂\n".encode_utf16().flat_map(unit).collect();
            assert_eq!(read_text(&wide).unwrap(), "name=Zoë 🙂\n");
            // The first cut splits a code unit, and the second a surrogate pair.
            for cut in [1, 4] {
                assert_eq!(
                    read_text(&wide[..wide.len() - cut]).unwrap_err().message,
                    "the file looks like UTF-16 text, but is damaged"
                );
            }
        }
    }

    #[test]
    fn bytes_that_are_not_utf8_stay_in_a_script_and_read_as_windows_1252() {
        assert_eq!(normalize(b"echo \x80\x81\x93\xe9\r\n").unwrap().bytes, b"echo \x80\x81\x93\xe9\n");
        assert_eq!(normalize(b"\xef\xbb\xbfecho \xe9\n").unwrap().bytes, b"echo \xe9\n");
        assert_eq!(read_text(b"\x80\x81\x93\xe9").unwrap(), "€\u{81}“é");
    }
}
