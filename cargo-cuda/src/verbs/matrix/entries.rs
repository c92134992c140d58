//! The entries of a matrix, from `--archs` or from Cargo.toml.

use cargo_metadata::{Metadata, Package};
use cuda_build::ArchList;
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::project::table::{checked_table, text, words, wrong_type};
use crate::ui::suggestions::near_names;
use crate::{project, ui};

const ENTRY_KEYS: [&str; 6] = ["name", "archs", "features", "no-default-features", "target", "except"];
const MAX_NAME_CHARS: usize = 100;
/// GitHub Actions takes no more.
const MAX_ENTRIES: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Fit to name a folder.
    pub name: String,
    /// As it was written.
    pub archs: String,
    pub list: ArchList,
    pub features: Vec<String>,
    pub no_default_features: bool,
    pub target: Option<String>,
    /// Modules that may lack code for this entry.
    pub except: Vec<String>,
}

impl Entry {
    fn new(name: String, archs: String) -> Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '+');
        let is_taken =
            [super::index::INDEX_FILE, super::index::CHECKSUM_FILE].iter().any(|file| file.eq_ignore_ascii_case(&name));
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
        if !starts_well || !name.chars().all(is_plain) || name.len() > MAX_NAME_CHARS || is_taken {
            return Err(Failure::bad_input(format!("`{}` cannot name an entry's folder", ui::plain(&name))).help(
                format!(
                    "use up to {MAX_NAME_CHARS} letters, digits, `-`, `_`, `.` and `+`, starting with a letter or digit"
                ),
            ));
        }
        let list = archs.parse()?;
        Ok(Self {
            name,
            archs,
            list,
            features: Vec::new(),
            no_default_features: false,
            target: None,
            except: Vec::new(),
        })
    }

    /// An entry of `--archs`, named after its list: `80,90+PTX` is `sm80-90+ptx`.
    fn of_flag(archs: &str) -> Result<Self> {
        archs.parse::<ArchList>()?;
        let words =
            archs.split(|c: char| matches!(c, ',' | ';' | '?') || c.is_whitespace()).filter(|word| !word.is_empty());
        let name = words.collect::<Vec<_>>().join("-").to_lowercase();
        let prefix = if name.starts_with(|c: char| c.is_ascii_digit()) { "sm" } else { "" };
        Self::new(format!("{prefix}{name}").chars().take(MAX_NAME_CHARS).collect(), archs.to_owned())
    }

    fn of_table(table: &Value) -> Result<Self> {
        let table = checked_table(table, &ENTRY_KEYS)?;
        let needed =
            |key: &str| Failure::bad_input(format!("an entry has no `{key}`")).help("give each a `name` and `archs`");
        let name = text(table, "name")?.ok_or_else(|| needed("name"))?;
        let archs = Some(words(table, "archs")?).filter(|archs| !archs.is_empty()).ok_or_else(|| needed("archs"))?;
        let no_default_features = match table.get("no-default-features") {
            Some(value) => value.as_bool().ok_or_else(|| wrong_type("no-default-features", "true or false"))?,
            None => false,
        };
        Ok(Self {
            features: words(table, "features")?,
            no_default_features,
            target: text(table, "target")?,
            except: words(table, "except")?,
            ..Self::new(name, archs.join(","))?
        })
    }
}

pub fn of_flags(lists: &[String]) -> Result<Vec<Entry>> {
    distinct(lists.iter().map(|archs| Entry::of_flag(archs)).collect::<Result<_>>()?)
}

/// The selected package's own matrix, or else the workspace's.
pub fn of_manifest(metadata: &Metadata, selected: &[&Package]) -> Result<Vec<Entry>> {
    // This also checks the keys beside `matrix`.
    project::pins()?;
    let own: Vec<_> = selected.iter().filter(|package| package.metadata.pointer("/cuda/matrix").is_some()).collect();
    let (list, heading, manifest) = match (&own[..], metadata.workspace_metadata.pointer("/cuda/matrix")) {
        ([package], workspace) if selected.len() == 1 || workspace.is_none() => {
            (&package.metadata["cuda"]["matrix"], "package", package.manifest_path.clone())
        }
        (_, Some(list)) => (list, "workspace", metadata.workspace_root.join("Cargo.toml")),
        ([], None) => {
            return Err(Failure::bad_input("the matrix has no entries").help(
                "give `--archs` once for each, or add `[[workspace.metadata.cuda.matrix]]` tables with `name` and `archs`",
            ));
        }
        (several, None) => {
            let names: Vec<_> = several.iter().map(|package| package.name.as_str()).collect();
            return Err(Failure::bad_input(format!("several packages have a matrix: {}", names.join(", ")))
                .help("choose one with `-p`"));
        }
    };
    of_list(list).map_err(|failure| failure.note(format!("in [{heading}.metadata.cuda] of {manifest}")))
}

fn of_list(list: &Value) -> Result<Vec<Entry>> {
    let entries = list.as_array().filter(|entries| !entries.is_empty());
    let entries = entries.ok_or_else(|| wrong_type("matrix", "a list of tables, each with `name` and `archs`"))?;
    distinct(entries.iter().map(Entry::of_table).collect::<Result<_>>()?)
}

fn distinct(entries: Vec<Entry>) -> Result<Vec<Entry>> {
    if entries.len() > MAX_ENTRIES {
        return Err(Failure::bad_input(format!(
            "the matrix has {} entries, and the limit is {MAX_ENTRIES}",
            entries.len()
        )));
    }
    let mut seen = std::collections::HashSet::new();
    match entries.iter().find(|entry| !seen.insert(entry.name.to_lowercase())) {
        Some(duplicate) => {
            Err(Failure::bad_input(format!("two entries are named `{}`", duplicate.name)).help("rename or drop one"))
        }
        None => Ok(entries),
    }
}

/// The entries that `--only` names, or all of them.
pub fn only(entries: &[Entry], names: &[String]) -> Result<Vec<Entry>> {
    if let Some(unknown) = names.iter().find(|&name| entries.iter().all(|entry| entry.name != *name)) {
        let near = near_names(unknown, entries.iter().map(|entry| entry.name.clone()));
        return Err(Failure::bad_input(format!("no entry is named `{unknown}`"))
            .help(format!("choose from: {}", near.join(", "))));
    }
    Ok(entries.iter().filter(|entry| names.is_empty() || names.contains(&entry.name)).cloned().collect())
}

/// What `strategy.matrix` takes in GitHub Actions. Every value is a string.
pub fn listing(entries: &[Entry]) -> Value {
    let row = |entry: &Entry| {
        let target = entry.target.as_deref().unwrap_or_default();
        json!({ "name": entry.name, "archs": entry.archs, "features": entry.features.join(","), "target": target })
    };
    json!({ "include": entries.iter().map(row).collect::<Vec<_>>() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn error(entries: Value) -> String {
        let failure = of_list(&entries).unwrap_err();
        format!("{} {}", failure.message, failure.helps.concat())
    }

    #[test]
    fn lists_are_written_as_text_or_as_arrays() {
        let list = json!([{ "name": "a", "archs": [80, 8.6, "90a"], "features": "fast" }]);
        let expected = json!({ "include": [{ "name": "a", "archs": "80,8.6,90a", "features": "fast", "target": "" }] });
        assert_eq!(listing(&of_list(&list).unwrap()), expected);
    }

    #[test]
    fn a_mistake_says_how_to_correct_it() {
        assert!(error(json!([{ "name": "a", "architectures": "90" }])).contains("did you mean `archs`"));
        assert!(error(json!([{ "name": "a", "archs": "90", "feature": [] }])).contains("did you mean `features`"));
        assert!(error(json!([{ "name": "a" }])).contains("no `archs`"));
        assert!(error(json!([{ "name": "a", "archs": "9x" }])).contains("not a GPU architecture"));
        assert!(error(json!([{ "name": "a", "archs": 90 }, { "name": "A", "archs": 80 }])).contains("two entries"));
        for name in ["../up", "", "-f", "a b", "index.json"] {
            assert!(error(json!([{ "name": name, "archs": 90 }])).contains("cannot name"), "{name}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_valid_list_makes_a_name(archs in "[ ,]?((80|sm_90a|hopper|12\\.0\\?|90\\+PTX|all-major)[,; \t]{1,2}){1,30}") {
            prop_assert!(Entry::of_flag(&archs).is_ok());
        }
    }
}
