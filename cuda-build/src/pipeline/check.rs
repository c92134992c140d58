//! A build for `cargo cuda check`: device code goes through the front end only, and the outputs are placeholders.

use cuda_build_engine::Call;
use cuda_build_toolkit::{Result, files};

use super::batch::{Batch, Item};
use super::{Pipeline, Reply};
use crate::check::Depth;
use crate::manifest::{BuildRecord, PLACEHOLDER_MARK};
use crate::plan::Plan;
use crate::tools::Tools;

impl Pipeline<'_> {
    pub(super) fn check(&self, reply: &mut Reply, tools: &Tools, plan: &Plan, record: &mut BuildRecord) -> Result<()> {
        let mut batch = Batch::new(self, tools, plan)?;
        // Bindings are read from what the compiler saw.
        let is_needed = self.depth == Depth::FrontEnd || self.settings.bindings;
        for unit in plan.units.iter().filter(|unit| is_needed && !unit.language.is_image()) {
            let mut arguments = unit.arguments.clone();
            // An older toolkit compiles the file in full.
            if unit.archs.is_some() && tools.toolkit.has_option("fdevice-syntax-only") {
                arguments.insert(1, "-fdevice-syntax-only".to_owned());
            }
            // Such an output is valid and has no kernels, so it must not be where a script would look.
            let output =
                &plan.folder.join("objects").join(&unit.id).with_extension(unit.output.extension().unwrap_or_default());
            let (id, path, call) = (&unit.id, &unit.source, Call::Compile { source: unit.compiled.clone() });
            batch.add(Item {
                id,
                path,
                archs: unit.archs.as_ref(),
                call,
                arguments: &arguments,
                output,
                after: Vec::new(),
            });
        }
        let (done, sources) = batch.run(self, reply)?;
        record.sources = sources;
        self.pass_on_warnings(reply, plan, &done, record)?;
        let placeholder = format!("{PLACEHOLDER_MARK} this is not device code. `cargo cuda check` wrote it.\n");
        for module in &plan.modules {
            files::write(&module.path, placeholder.as_bytes())?;
        }
        let bindings = self.bindings(reply, tools, plan, &done, record)?;
        record.files = self.write_module(&plan.modules, true, &bindings)?;
        Ok(())
    }
}
