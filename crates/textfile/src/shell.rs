//! Shell scripts: quoting, the `#!` line, and making `module` and `conda` work in a script that does not set
//! them up.
//!
//! Both are shell functions, which a batch script's shell has never been given. Rota defines stand-ins for
//! them, which put the real functions in their place at their first call.

use std::path::Path;

use model::Bytes;

/// The hidden verb that prints the definition of a real function.
pub const HOOK_VERB: &str = "shell-hook";
pub const MODULE: &str = "module";
pub const CONDA: &str = "conda";

/// Quotes text as one word for any shell of sh's family.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Joins words into a command line for people to read and to paste. Only the words that need quotes get
/// them.
pub fn command_line<'a>(words: impl IntoIterator<Item = &'a Bytes>) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=/.,:@%".contains(c);
    let show = |word: &Bytes| match word.lossy() {
        text if !text.is_empty() && text.chars().all(is_plain) => text.into_owned(),
        text => quote(&text),
    };
    model::text::join(words.into_iter().map(show), " ")
}

/// Returns the command line of a job, or of one task of a sweep. For a job that has no command of its own,
/// such as a notebook, it is the line that submitted the job.
pub fn job_command(spec: &model::JobSpec, program: &model::Program, task: Option<u32>) -> String {
    let script = match (&program.script, &spec.command) {
        _ if spec.purpose.is_some() => return spec.submit_line.clone(),
        (Some(_), None) => return spec.submit_line.clone(),
        (Some(_), Some(path)) => Some(Bytes::from(path.as_str())),
        (None, _) => None,
    };
    command_line(script.iter().chain(&program.arguments_of(task)))
}

/// Splits a line into the arguments of one program, with a shell's quoting, and with `home` for `~`. It
/// refuses a line that only a shell could carry out, since its pipes or variables would silently become plain
/// arguments.
pub fn split_words(line: &str, home: &str) -> Result<Vec<String>, model::Failure> {
    let refuse =
        |message: String, hint: &str| Err(model::Failure::new(model::Kind::Input, message).hint(hint));
    let (mut quote, mut is_escaped) = (None, false);
    let mut expanded = String::new();
    let mut characters = line.trim().chars().peekable();
    while let Some(c) = characters.next() {
        match (quote, c) {
            _ if is_escaped => is_escaped = false,
            (Some(open), _) if open == c => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => is_escaped = true,
            (None, '\'' | '"') => quote = Some(c),
            (None, '~')
                if expanded.chars().last().is_none_or(|before| " =".contains(before))
                    && characters.peek().is_none_or(|after| " /".contains(*after)) =>
            {
                expanded += &self::quote(home);
                continue;
            }
            (None, '*' | '|' | '&' | ';' | '<' | '>' | '\n') | (_, '$' | '`') => {
                let what = if c == '\n' { "a second line".into() } else { format!("'{c}'") };
                let hint = "put the commands into a script, or put the text in single quotes";
                return refuse(
                    format!("this command does not run in a shell, so {what} would not work"),
                    hint,
                );
            }
            _ => {}
        }
        expanded.push(c);
    }
    shlex::split(&expanded)
        .map_or_else(|| refuse("a quote in the command is not closed".into(), "add the closing quote"), Ok)
}

/// Returns the definition of the stand-in for function `name`, without the name itself.
pub fn stand_in(name: &str, rota: &Path) -> String {
    let rota = quote(&rota.to_string_lossy());
    format!("() {{ rota_hook=$({rota} {HOOK_VERB} {name}) && eval \"$rota_hook\" && {name} \"$@\"; }}")
}

/// Returns the name of the variable through which bash inherits a function.
pub fn function_variable(name: &str) -> String {
    format!("BASH_FUNC_{name}%%")
}

/// Returns the script as an engine runs it. A script in a container gets no stand-ins, because the machine's
/// modules are of no use there.
pub fn prepare_script(spec: &model::JobSpec, script: &[u8], rota: &Path) -> Vec<u8> {
    if spec.software.container.is_some() { script.into() } else { with_stand_ins(script, rota) }
}

/// Returns the interpreter and its argument from the `#!` line, read as the kernel would read it.
///
/// Running the interpreter directly lets an error name a missing interpreter, where the kernel would blame
/// the script. It also works on a file system that is mounted `noexec`.
pub fn interpreter(script: &[u8]) -> Vec<Bytes> {
    let line = script.split(|&byte| byte == b'\n').next().and_then(|line| line.strip_prefix(b"#!"));
    let line = line.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).unwrap_or(b"/bin/sh");
    line.splitn(2, u8::is_ascii_whitespace).map(|word| Bytes(word.trim_ascii().to_vec())).collect()
}

/// Adds the stand-ins that a script calls, unless it is for bash, which is the only shell that inherits
/// functions. They go at the start of the line of its first command, so that no line's number changes.
fn with_stand_ins(script: &[u8], rota: &Path) -> Vec<u8> {
    let lines = || script.split_inclusive(|byte| *byte == b'\n');
    let shell = lines().next().and_then(|line| line.strip_prefix(b"#!")).unwrap_or(b"sh");
    let needs_stand_ins = shell
        .split(|byte| b"/ \t\n".contains(byte))
        .any(|word| [&b"sh"[..], b"dash", b"zsh", b"ksh"].contains(&word));
    if !needs_stand_ins {
        return script.into();
    }
    let is_command = |line: &&[u8]| line.trim_ascii().first().is_some_and(|first| *first != b'#');
    let calls = |name: &&str| {
        lines().filter(is_command).any(|line| {
            let words: Vec<&[u8]> =
                line.split(|byte| b" \t\n;&|(".contains(byte)).filter(|word| !word.is_empty()).collect();
            let verbs = [&b"load"[..], b"add", b"purge", b"use", b"avail", b"list", b"activate"];
            words.windows(2).any(|pair| pair[0] == name.as_bytes() && verbs.contains(&pair[1]))
        })
    };
    let called = [MODULE, CONDA].into_iter().filter(calls);
    let functions: String = called.map(|name| format!("{name}{}; ", stand_in(name, rota))).collect();
    let head: usize = lines().take_while(|line| !is_command(line)).map(<[u8]>::len).sum();
    [&script[..head], functions.as_bytes(), &script[head..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_split_unless_it_needs_a_shell() {
        let words =
            split_words(r#" python 'a $b|' "c;'d" e\>f --lr={lr} ~/a --in=~ '~' b~ "#, "/h o").unwrap();
        assert_eq!(words, ["python", "a $b|", "c;'d", "e>f", "--lr={lr}", "/h o/a", "--in=/h o", "~", "b~"]);
        for line in ["a *.csv", "a | b", "a >log", "a && b", "a $HOME", "a \"$HOME\"", "a\nb", "a 'open"] {
            assert!(split_words(line, "").is_err(), "{line}");
        }
    }

    #[test]
    fn the_rest_of_the_line_is_one_argument() {
        assert_eq!(
            interpreter(b"#! /usr/bin/env  -S python3 -u \necho"),
            ["/usr/bin/env", "-S python3 -u"].map(Bytes::from)
        );
        assert_eq!(interpreter(b"#!/bin/bash"), [Bytes::from("/bin/bash")]);
        assert_eq!(interpreter(b"echo"), [Bytes::from("/bin/sh")]);
    }

    #[test]
    fn only_a_script_that_needs_them_changes_and_it_keeps_its_lines() {
        let changed =
            |script: &str| String::from_utf8(with_stand_ins(script.as_bytes(), "/r".as_ref())).unwrap();
        for script in [
            "#!/bin/bash\nmodule load x\n",
            "#!/bin/sh\n# module load x\necho module\n",
            "#!/usr/bin/env python3\nmodule load\n",
        ] {
            assert_eq!(changed(script), script);
        }
        let script = changed("#!/bin/sh\n#SBATCH -c2\n\ncd; conda activate x\n");
        assert!(
            script.starts_with("#!/bin/sh\n#SBATCH -c2\n\nconda() { ")
                && script.ends_with("}; cd; conda activate x\n")
        );
        assert_eq!(script.lines().count(), 4);
    }
}
