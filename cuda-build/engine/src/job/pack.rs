//! fatbinary's step. Compressing for size can take a third as long as ptxas, so it is cached too.
//!
//! A fatbin is a header and then its images, each compressed alone. Where the fatbin itself is the output,
//! each image is therefore packed by itself, in parallel, and a new architecture packs only its own.

use cuda_build_formats::flags;
use cuda_build_toolkit::files;

use super::complete::{FATBIN_HEADER, fatbin_images};
use super::device::digest_of;
use super::run::Cached;
use super::{Result, Task};
use crate::event::Tool;
use crate::inputs::Dependencies;
use crate::nvcc::dry_run::Command;
use crate::nvcc::steps::Steps;

const IMAGE: &str = "--image3=";
const CREATE: &str = "--create=";

/// Each argument such as `--image3=kind=elf,sm=80,file=a.cubin`, with its file.
pub(super) fn images(fatbinary: &Command) -> Vec<(&str, &str)> {
    let images = fatbinary.arguments.iter().filter(|argument| argument.starts_with(IMAGE));
    images.map(|argument| (argument.as_str(), argument.split_once(",file=").map_or("", |(_, file)| file))).collect()
}

impl Task<'_> {
    pub(super) fn packs_apart(self, fatbinary: &Command) -> bool {
        fatbinary.has(&format!("{CREATE}{}", self.made_output().display())) && self.is_tested_release()
    }

    fn image_file(self, image: usize) -> String {
        self.in_scratch(&format!("image-{image}.fatbin"))
    }

    pub(super) fn pack(self, steps: &Steps, image: Option<usize>) -> Result<()> {
        let at = steps.fatbinary.unwrap_or_default();
        let original = &self.setup.dry_run.commands[at];
        let mut command = original.clone();
        if let Some(image) = image {
            command.arguments.retain(|argument| !argument.starts_with(IMAGE) && !argument.starts_with(CREATE));
            command
                .arguments
                .extend([format!("{CREATE}{}", self.image_file(image)), images(original)[image].0.to_owned()]);
        }
        self.name_source_of(&mut command);
        let mut places: Vec<&str> = images(&command).iter().map(|(argument, _)| *argument).collect();
        places.extend(command.arguments.iter().map(String::as_str).find(|argument| argument.starts_with(CREATE)));
        let mut key = self.key(&command, &places);
        for (argument, file) in images(&command) {
            key.text(&argument[..argument.len() - file.len()]).digest(digest_of(file)?);
        }
        // A library needs only the fatbin's C form.
        let last = |option| flags::values(&command.arguments, &[option]).pop();
        let output = last("--embedded-fatbin").or_else(|| last("--create")).unwrap_or_default();
        let (outputs, reads) = (&[output.as_str()], Dependencies::default());
        let message =
            self.cached(Cached { tool: Tool::Fatbinary, arch: None, command: &command, key, reads, outputs }, None)?;
        self.job.state().messages[at].push(message);
        Ok(())
    }

    pub(super) fn join(self, steps: &Steps) -> Result<()> {
        let mut fatbin = [FATBIN_HEADER, [0; 8]].concat();
        for image in 0..images(&self.setup.dry_run.commands[steps.fatbinary.unwrap_or_default()]).len() {
            match fatbin_images(&files::read(self.image_file(image).as_ref())?) {
                Some((images, [])) => fatbin.extend_from_slice(images),
                _ => return self.pack(steps, None),
            }
        }
        let size = fatbin.len() as u64 - 16;
        fatbin[8..16].copy_from_slice(&size.to_le_bytes());
        Ok(files::write(&self.made_output(), &fatbin)?)
    }
}
