//! fatbinary's step. Compressing for size can take a third as long as ptxas, so it is cached too.
//!
//! A fatbin is a header and then its images, each compressed alone. Where the fatbin itself is the output,
//! each image is therefore packed by itself, in parallel, and a new architecture packs only its own.

use super::recipe::Step;
use super::{Graph, Result, in_parallel, sharing};
use crate::cache::Kind;
use crate::run::tokens::Urgency;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::flags::{self, Known};

const FATBINARY: Known = Known(
    "--create= -64 --ident= --cmdline= --cicc-cmdline= --compress-mode= --compress= -compress-all --no-compress --image3= \
     --embedded-fatbin= --device-c -g",
);
/// The magic number, version 1, and a header of 16 bytes. The size of the images follows.
const HEADER: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];

/// An argument such as `--image3=kind=elf,sm=80,file=./a.cubin`: its start, and its file.
fn image(argument: &str) -> Option<(&str, &str)> {
    argument.split_once(",file=").filter(|(start, _)| start.starts_with("--image3="))
}

impl Graph<'_> {
    pub(super) fn fatbinary(&self, step: &Step) -> Result<String> {
        if FATBINARY.operands(&step.arguments) != Ok(Vec::new()) {
            let _token = self.session.token(Urgency::Unblock)?;
            return self.execute("fatbinary", None, step);
        }
        let output = format!("--create={}", self.session.output);
        if !step.has(&output) || !sharing::is_tested(self.session.runner.tools.toolkit.version()) {
            return self.pack(step);
        }

        let (images, common): (Vec<_>, Vec<_>) =
            step.arguments.iter().cloned().partition(|argument| image(argument).is_some());
        let name = |at: usize| format!("image-{at}.fatbin");
        let log = in_parallel(images.len(), &|at| {
            let own = [format!("--create={}", name(at)), images[at].clone()];
            let arguments = common.iter().filter(|argument| **argument != output).cloned().chain(own).collect();
            self.pack(&Step { program: step.program.clone(), arguments })
        })?;
        let mut fatbin = [HEADER, [0; 8]].concat();
        for at in 0..images.len() {
            let part = self.read(&name(at))?;
            match part.strip_prefix(&HEADER).and_then(<[u8]>::split_first_chunk) {
                Some((size, rest)) if u64::from_le_bytes(*size) == rest.len() as u64 => fatbin.extend_from_slice(rest),
                _ => return self.pack(step),
            }
        }
        let size = fatbin.len() as u64 - 16;
        fatbin[8..16].copy_from_slice(&size.to_le_bytes());
        self.write(&self.session.output, &fatbin)?;
        Ok(log)
    }

    /// One run of fatbinary, keyed by the content of its images.
    fn pack(&self, step: &Step) -> Result<String> {
        let (mut key, mut size) = (Key::new("fatbinary"), 0);
        key.digest(self.session.runner.tools.toolkit.identity());
        for argument in step.arguments.iter().filter(|argument| !argument.starts_with("--create=")) {
            let Some((start, file)) = image(argument) else {
                key.text(argument);
                continue;
            };
            let (digest, bytes) = self.measure(file)?;
            key.text(start).digest(digest);
            size += bytes;
        }
        // A library needs only the fatbin's C form.
        let outputs =
            [flags::values(&step.arguments, &["--create"]), flags::values(&step.arguments, &["--embedded-fatbin"])]
                .concat();
        let outputs: Vec<&str> = outputs.last().map(String::as_str).into_iter().collect();
        self.cached(Kind::Fatbinary, key.finish(), Urgency::Assemble(size), None, step, &outputs)
    }
}
