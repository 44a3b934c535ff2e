//! Reads the definitions of apps: Rota's built-in ones, the site's, and the user's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use model::text::{excerpt, suggest};
use model::{AppRules, Failure, Kind, OrFail};
use serde::{Deserialize, Serialize};
use user_env::user_file::UserFile;

const FORMAT_HINT: &str = "see docs/users/apps.md for how to write an app's definition";

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../apps/", $name, ".toml")))),*] };
}

const BUILT_IN: [(&str, &str); 4] = built_in!("jupyterlab", "notebook", "code-server", "tensorboard");

/// The definition of an app, as read from a TOML file. The keys are documented in `docs/users/apps.md`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    pub description: String,
    like: Option<String>,
    pub program: String,
    pub pip: Vec<String>,
    pub arguments: Vec<String>,
    pub gpu: bool,
    pub kernel: bool,
    pub keeps_prefix: bool,
    pub authorization: Option<String>,
    pub page: String,
    pub probe: String,
    pub activity: Option<String>,
    pub busy: Option<String>,
    pub environment: BTreeMap<String, String>,
    pub on_full_home: BTreeMap<String, String>,
    pub files: BTreeMap<String, String>,
}

impl Definition {
    /// Returns the definition of an app that is only a command.
    pub fn of_command(program: String, arguments: Vec<String>) -> Self {
        Self { program, arguments, ..Self::default() }
    }

    /// Returns whether the app listens on a TCP port, and so needs a network namespace of its own.
    pub fn needs_port(&self) -> bool {
        self.mentions("{port}")
    }

    /// Returns whether a placeholder, such as `{port}`, occurs in the arguments, the variables or the files.
    fn mentions(&self, placeholder: &str) -> bool {
        let mut texts = self.arguments.iter().chain(self.environment.values()).chain(self.files.values());
        texts.any(|text| text.contains(placeholder))
    }

    /// Returns what is wrong with the definition, if anything is.
    fn problem(&self) -> Option<&'static str> {
        let is_path = |text: &String| text.chars().all(|c| c.is_ascii_graphic());
        if self.program.is_empty() {
            Some("the definition does not name a program to run")
        } else if self.needs_port() == self.mentions("{socket}") {
            Some("the definition must pass either {socket} or {port} to the program, but not both")
        } else if self.arguments.iter().any(|argument| argument.contains("{secret}")) {
            Some("{secret} is not allowed in the arguments, because every user can see a program's arguments")
        } else if self
            .files
            .keys()
            .any(|name| Path::new(name).file_name().is_none_or(|own| own != name.as_str()))
        {
            Some("the names under [files] must be plain file names, without a folder")
        } else if ![&self.page, &self.probe].into_iter().chain(&self.activity).all(is_path) {
            Some("the values of page, probe and activity must be written as in a URL, without spaces")
        } else {
            None
        }
    }
}

/// The place that a definition is read from.
enum Source {
    BuiltIn(&'static str),
    File(PathBuf),
}

/// The definitions of all apps, by name: first the built-in ones, then the site's, then the user's. The last
/// definition of a name is the one in force, and earlier ones remain so that `like` can refer to them.
pub struct Catalogue(Vec<(String, Source)>);

impl Catalogue {
    /// Lists the built-in definitions, then those in the site's folders, then those in the user's folder.
    pub fn of(rules: &AppRules) -> Self {
        let own = user_env::folders::config().map(|folder| folder.join("apps"));
        let folders = rules.definitions.iter().map(PathBuf::from).chain(own);
        let files = folders
            .flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten())
            .filter_map(|entry| {
                let name = entry
                    .file_name()
                    .to_str()?
                    .strip_suffix(".toml")
                    .filter(|name| !name.starts_with('.'))?
                    .into();
                Some((name, Source::File(entry.path())))
            });
        Self(
            BUILT_IN
                .into_iter()
                .map(|(name, text)| (name.into(), Source::BuiltIn(text)))
                .chain(files)
                .collect(),
        )
    }

    pub fn names(&self) -> std::collections::BTreeSet<&str> {
        self.0.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Reads and checks the definition with this name.
    pub fn get(&self, name: &str) -> Result<Definition, Failure> {
        let (table, origin) = self.table(name, &mut Vec::new())?;
        let definition: Definition = table.try_into().or_cannot(|| format!("read {origin}"))?;
        match definition.problem() {
            Some(problem) => Err(Failure::new(Kind::Input, problem).at(origin).hint(FORMAT_HINT)),
            None => Ok(definition),
        }
    }

    /// Returns the keys of a definition, merged over those of the app that its `like` key names, and the
    /// definition's origin for error messages.
    ///
    /// `like` may name the definition that this one replaces, so `used` lists the entries to skip.
    fn table(&self, name: &str, used: &mut Vec<usize>) -> Result<(toml::Table, String), Failure> {
        let found = (0..self.0.len()).rev().find(|at| self.0[*at].0 == name && !used.contains(at));
        let at = found.ok_or_else(|| {
            Failure::new(Kind::Input, format!("there is no app called {}", excerpt(name)))
                .hint(suggest(name, self.names()))
        })?;
        used.push(at);
        let (text, origin) = match &self.0[at].1 {
            Source::BuiltIn(text) => (text.to_string(), name.to_owned()),
            Source::File(path) => {
                (UserFile::open(path, UserFile::MAX_SETTINGS_BYTES)?.text, path.display().to_string())
            }
        };
        let refuse = |error: toml::de::Error| {
            let line = text
                .bytes()
                .take(error.span().unwrap_or_default().start)
                .filter(|byte| *byte == b'\n')
                .count()
                + 1;
            Failure::new(Kind::Input, error.message()).at(format_args!("{origin}:{line}")).hint(FORMAT_HINT)
        };
        let mut table = match toml::from_str::<Definition>(&text).map_err(refuse)?.like {
            Some(other) => self.table(&other, used).map_err(|failure| failure.at(&origin))?.0,
            None => toml::Table::new(),
        };
        for (key, value) in toml::from_str::<toml::Table>(&text).map_err(refuse)? {
            match (table.get_mut(&key), value) {
                (Some(toml::Value::Table(earlier)), toml::Value::Table(more)) => earlier.extend(more),
                (_, value) => drop(table.insert(key, value)),
            }
        }
        Ok((table, origin))
    }
}
