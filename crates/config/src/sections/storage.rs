//! The sections `[storage]` and `[software]`: where people keep files, and what their jobs run in.

use std::path::PathBuf;

use model::text::suggest;
use model::{Failure, SoftwareRules, Span, StorageAreaSpec, StorageRules};
use serde::Deserialize;
use toml::Spanned;

use crate::document::Document;
use crate::values::TimeSpan;

const DEFAULT_WARN_PERCENT: u32 = 90;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StorageConfig {
    areas: Vec<AreaConfig>,
    warn_at_percent: Option<Spanned<u32>>,
    check_every: Option<TimeSpan>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AreaConfig {
    name: Spanned<String>,
    path: Option<Spanned<String>>,
    backed_up: Option<bool>,
    #[serde(default)]
    quota_command: Vec<Spanned<String>>,
    snapshots: Option<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SoftwareConfig {
    environments: Vec<PathBuf>,
    micromamba: Option<String>,
    image: Option<String>,
    allowed_images: Option<Vec<String>>,
    require_workspace: bool,
    share: Vec<PathBuf>,
    local_disk: Option<PathBuf>,
}

impl SoftwareConfig {
    pub fn rules(&self, document: &Document) -> SoftwareRules {
        let paths = |given: &[PathBuf]| -> Vec<String> {
            given.iter().map(|path| document.resolve(path).to_string_lossy().into()).collect()
        };
        let without_transport = |image: &String| image.trim_start_matches("docker://").to_owned();
        SoftwareRules {
            environments: paths(&self.environments),
            micromamba: self.micromamba.clone(),
            image: self.image.as_ref().map(without_transport),
            allowed_images: self
                .allowed_images
                .as_ref()
                .map(|images| images.iter().map(without_transport).collect()),
            requires_container: self.require_workspace,
            shared_folders: paths(&self.share),
            local_disk: paths(self.local_disk.as_slice()).pop(),
        }
    }
}

impl StorageConfig {
    pub fn rules(&self, document: &Document) -> Result<StorageRules, Failure> {
        let mut areas: Vec<StorageAreaSpec> = Vec::new();
        for given in &self.areas {
            if areas.iter().any(|area| area.name == *given.name.get_ref()) {
                return Err(document.refuse(
                    given.name.span(),
                    "an earlier storage area has the same name",
                    "give each area a different name",
                ));
            }
            areas.push(given.area(document)?);
        }
        if areas.iter().all(|area| area.name != StorageAreaSpec::HOME) {
            areas.insert(
                0,
                StorageAreaSpec {
                    name: StorageAreaSpec::HOME.into(),
                    path: "{home}".into(),
                    is_assumed: true,
                    ..StorageAreaSpec::default()
                },
            );
        }
        let warn_at_percent =
            document.bounded(self.warn_at_percent.as_ref(), DEFAULT_WARN_PERCENT, 100)? as u8;
        Ok(StorageRules {
            areas,
            warn_at_percent,
            check_every: self.check_every.map_or(Span::minutes(30), |length| length.0),
        })
    }
}

impl AreaConfig {
    fn area(&self, document: &Document) -> Result<StorageAreaSpec, Failure> {
        let name = document.plain_name(&self.name)?;
        let path = |given: &Spanned<String>| {
            let text = check_placeholders(given, &["home", "user", "group"], document)?;
            Ok::<String, Failure>(if text.starts_with("{home}") {
                text
            } else {
                document.resolve(text.trim_end_matches('/').as_ref()).to_string_lossy().into()
            })
        };
        let area = StorageAreaSpec {
            path: match &self.path {
                None if name == StorageAreaSpec::HOME => "{home}".into(),
                None => {
                    return Err(document.refuse(
                        self.name.span(),
                        format!("the storage area {name} has no path"),
                        "add a path such as path = \"/data/{user}\"",
                    ));
                }
                Some(given) => path(given)?,
            },
            backed_up: self.backed_up,
            quota_command: self
                .quota_command
                .iter()
                .map(|word| check_placeholders(word, &["home", "user", "group", "path"], document))
                .collect::<Result<_, _>>()?,
            snapshots: self.snapshots.as_ref().map(path).transpose()?,
            is_assumed: false,
            name,
        };
        let is_personal = area.path.strip_suffix("/{user}").is_some_and(|parent| !parent.contains('{'));
        match (&self.path, &self.snapshots) {
            (Some(given), _) if area.name == StorageAreaSpec::SCRATCH && !is_personal => Err(document
                .refuse(
                    given.span(),
                    "the scratch area must have a separate folder for each user",
                    "write a path such as \"/scratch/{user}\"",
                )),
            (_, Some(given)) if given.get_ref().matches('*').count() != 1 => Err(document.refuse(
                given.span(),
                "the path must contain exactly one *, which stands for the snapshot's name",
                "write a path such as \"/backup/*/home/{user}\"",
            )),
            _ => Ok(area),
        }
    }
}

/// Returns the text, or fails if a `{word}` in it is not one of the placeholders. Other braces are left for
/// whatever program reads the text.
fn check_placeholders(
    given: &Spanned<String>,
    placeholders: &[&str],
    document: &Document,
) -> Result<String, Failure> {
    let words = given.get_ref().split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    match words.filter(|word| word.chars().all(char::is_alphabetic)).find(|word| !placeholders.contains(word))
    {
        Some(unexpected) => Err(document.refuse(
            given.span(),
            format!("{{{unexpected}}} is not a placeholder that Rota knows"),
            suggest(unexpected, placeholders.iter().copied()),
        )),
        None => Ok(given.get_ref().clone()),
    }
}
