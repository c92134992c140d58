//! Files that users keep. Each names its format and version, and is replaced whole or not at all.

use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::failure::{At, Failure, Result};
use crate::{files, ui};

const MAX_BYTES: u64 = 256 << 20;

/// A kind of JSON file.
pub struct Format {
    /// The value of its `format` field.
    pub name: &'static str,
    pub version: u32,
    /// The command that writes one.
    pub writer: &'static str,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl Format {
    pub fn save(&self, path: &Path, content: &impl Serialize) -> Result<()> {
        let envelope = Envelope { format: self.name.to_owned(), version: self.version, content };
        let text = serde_json::to_string_pretty(&envelope).map_err(std::io::Error::other).at("write", path)?;
        files::write(path, (text + "\n").as_bytes())
    }

    /// Saves, and says so. `protected` is a baseline that was not wholly met: saving over it would make the next
    /// run pass.
    pub fn save_unless_protected(&self, path: &Path, content: &impl Serialize, protected: Option<&Path>) -> Result<()> {
        if protected.is_some_and(|protected| files::is_same_file(path, protected)) {
            crate::ui::warning(format_args!("{} was left as it is; use `--save` alone to replace it", path.display()));
            return Ok(());
        }
        self.save(path, content).map(|()| crate::ui::status("Saved", path.display()))
    }

    pub fn load<T: DeserializeOwned>(&self, path: &Path) -> Result<T> {
        let mut bytes = Vec::new();
        let read =
            files::open_text(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes).at("read", path));
        read.map_err(|failure| failure.help(format!("make one with `{}`", self.writer)))?;
        self.parse(&bytes).map_err(|mut failure| {
            failure.message = format!("{} {}", path.display(), failure.message);
            failure
        })
    }

    fn parse<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        let foreign = |cause: String| {
            Failure::bad_input(format!("is not a complete file from `{}`", self.writer))
                .note(ui::plain(&cause))
                .help("give a file that was saved so, or save it again")
        };
        if bytes.len() as u64 > MAX_BYTES {
            return Err(foreign(format!("it is larger than {}", ui::bytes(MAX_BYTES))));
        }
        let header: Envelope<()> = serde_json::from_slice(bytes).map_err(|cause| foreign(cause.to_string()))?;
        if header.format != self.name {
            return Err(foreign(format!("its format is `{}`, not `{}`", header.format, self.name)));
        }
        if header.version != self.version {
            return Err(Failure::bad_input(format!(
                "has format version {}, and only {} is known",
                header.version, self.version
            ))
            .help("update cargo-cuda, or save the file again with this one"));
        }
        serde_json::from_slice(bytes).map_err(|cause| foreign(cause.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const FORMAT: Format = Format { name: "demo", version: 1, writer: "demo --save" };
    const FILE: &str = "{\n\"format\": \"demo\",\n\"version\": 1,\n\"names\": [\"é\"]\n}";

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Content {
        names: Vec<String>,
    }

    #[test]
    fn a_file_survives_an_editor_and_powershell() {
        let saved = format!("\u{feff}{}", FILE.replace('\n', "\r\n\t"));
        let utf16 = |order: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(order).collect::<Vec<u8>>();
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in [saved.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(FORMAT.load::<Content>(file.path()).unwrap().names, ["é"]);
        }
    }

    #[test]
    fn newer_and_foreign_files_are_told_apart() {
        let message = |text: String| FORMAT.parse::<Content>(text.as_bytes()).unwrap_err().message;
        assert!(message(FILE.replace(": 1", ": 2").replace("names", "other")).contains("version 2"));
        assert!(message(FILE.replace("demo", "other")).contains("demo --save"));
        assert!(message("[".repeat(100_000)).contains("demo --save"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_saved_is_loaded(names in prop::collection::vec(".*", 0..3)) {
            let folder = tempfile::tempdir().unwrap();
            let (path, content) = (folder.path().join("new/é.json"), Content { names });
            FORMAT.save(&path, &content).unwrap();
            prop_assert_eq!(FORMAT.load::<Content>(&path).unwrap(), content);
        }

        #[test]
        fn a_cut_file_is_refused(length in 0..FILE.len()) {
            prop_assert!(FORMAT.parse::<Content>(&FILE.as_bytes()[..length]).is_err());
        }
    }
}
