//! Compiling the host code beside the device code, with an empty fatbin that is replaced afterwards.

use std::sync::Arc;

use cuda_build_toolkit::files;

use super::host;
use crate::nvcc::tools::Tool;
use crate::plan::action::{Report, Step};
use crate::plan::schedule::schedule;
use crate::run::site::Site;
use crate::scheduler::tasks::Next;

pub(crate) fn rewrite(site: &Site, steps: &mut Vec<Step>) {
    let [.., Step::Run(pack), Step::Run(compile)] = &steps[..] else { return };
    let fatbin = pack.command.value("--create").filter(|_| site.is_portable && site.is_tested_release());
    let Some(fatbin) = fatbin.filter(|_| (pack.tool, compile.tool) == (Tool::Fatbinary, Tool::HostCompiler)) else {
        return;
    };
    let (fatbin, object, mut empty, mut full) =
        (fatbin.to_owned(), compile.outputs[0].clone(), pack.clone(), pack.clone());
    empty.command.arguments.retain(|it| !it.starts_with("--image3=") && !it.starts_with("--create"));
    empty.inputs.clear();
    full.command.arguments.retain(|it| !it.starts_with("--embedded-fatbin"));
    (full.outputs, full.order.1) = (vec![fatbin.clone()], 1);
    full.unkeyed.push(fatbin.clone());

    let (compile, in_order) = (compile.clone(), steps.split_off(steps.len() - 2));
    let (inputs, outputs) = (vec![fatbin.clone(), object.clone()], vec![object.clone()]);
    let work = Arc::new(move |site: &Arc<Site>| {
        let (empty, fatbin) = (files::read(object.as_ref())?, files::read(fatbin.as_ref())?);
        Ok(match host::rewrite(&empty, &<[u8]>::to_vec, Some(&fatbin)) {
            Some(whole) => files::write(object.as_ref(), &whole).map(|()| Next::Done(Report::default()))?,
            None => schedule(site, &in_order, Report::default()),
        })
    });
    steps.extend([
        Step::Run(empty),
        Step::Run(compile),
        Step::Run(full),
        Step::Own { inputs, outputs, millis: 0, work },
    ]);
}
