//! The longest chain of steps in which each needs the one before.
//!
//! A manifest has no edges. They follow from the order of nvcc's stages, and from what had ended when a step began.

use cuda_build_engine::Tool;

use super::steps::{File, ScriptRun, Step};

pub type Chain<'a> = Vec<Step<'a>>;

pub fn length_ms(chain: &[Step<'_>]) -> u64 {
    chain.iter().map(|step| step.record.ms).sum()
}

fn longest<'a>(chains: impl Iterator<Item = Chain<'a>>) -> Chain<'a> {
    chains.max_by_key(|chain| length_ms(chain)).unwrap_or_default()
}

/// Which scripts waited for each other is known to Cargo alone, so each is taken by itself.
pub fn of_scripts<'a>(scripts: &[ScriptRun<'a>]) -> Chain<'a> {
    longest(scripts.iter().map(of_script))
}

/// A build waits for those that the script had finished, and not for those on other threads.
fn of_script<'a>(script: &ScriptRun<'a>) -> Chain<'a> {
    // For each build, when it ended, and the longest chain that ends with it.
    let mut builds: Vec<(u64, Chain<'a>)> = Vec::new();
    for build in script.builds {
        let files: Vec<_> = script.files_of(build).collect();
        let steps = || files.iter().flat_map(|file| file.steps());
        let Some(start) = steps().map(|step| step.start_ms).min() else { continue };
        let earlier = builds.iter().filter(|(end, _)| *end <= start).map(|(_, chain)| chain.clone());
        let chain = [longest(earlier), of_build(&files)].concat();
        builds.push((steps().map(|step| step.end_ms()).fold(start, u64::max), chain));
    }
    longest(builds.into_iter().map(|(_, chain)| chain))
}

fn of_build<'a>(files: &[File<'a>]) -> Chain<'a> {
    let is_link = |chain: &Chain<'_>| chain.iter().any(|step| step.tool == Some(Tool::DeviceLink));
    let (links, sources): (Vec<_>, Vec<_>) = files.iter().map(|file| of_file(*file)).partition(is_link);
    let linked = links.into_iter().map(|link| {
        let is_input = |chain: &&Chain<'_>| chain.iter().all(|step| step.end_ms() <= link[0].start_ms);
        [longest(sources.iter().filter(is_input).cloned()), link].concat()
    });
    longest(linked.chain(sources.iter().cloned()))
}

fn stage(step: &Step<'_>) -> u8 {
    step.tool.map_or(u8::MAX, |tool| tool as u8)
}

fn of_file(file: File<'_>) -> Chain<'_> {
    let mut steps: Vec<_> = file.steps().collect();
    steps.sort_by_key(stage);
    let needs = |step: &Step<'_>, earlier: &Step<'_>| {
        let is_other_pass = (earlier.tool, step.tool) == (Some(Tool::Cicc), Some(Tool::Ptxas))
            && earlier.record.arch != step.record.arch;
        stage(earlier) < stage(step) && !is_other_pass && earlier.end_ms() <= step.start_ms
    };
    // For each step, the longest chain that ends with it.
    let mut chains: Vec<Chain<'_>> = Vec::new();
    for step in &steps {
        let before = steps.iter().zip(&chains).filter(|(earlier, _)| needs(step, earlier));
        let mut chain =
            before.map(|(_, chain)| chain).max_by_key(|chain| length_ms(chain)).cloned().unwrap_or_default();
        chain.push(*step);
        chains.push(chain);
    }
    longest(chains.into_iter())
}
