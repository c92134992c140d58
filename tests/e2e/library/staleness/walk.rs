//! Random changes, each followed by Cargo's build and by plain nvcc.
//!
//! `CUDA_TESTS_SEED` chooses the walk, and `CUDA_TESTS_STEPS` its length.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use cuda_tests::{Headers, Project, Run, Spec};

use super::super::{Seeded, kernel};
use super::{link, move_old_file, swap};

const FLAGS: [&str; 7] = [
    "-Ifirst",
    "--options-file=options/outer.txt",
    "-Ilinks/now/inc",
    "-I.",
    "-isystem=links/current",
    "-isystem=last",
    "-w",
];
/// Where a header may be. Some are searched only under certain links, options or variables.
const FOLDERS: [&str; 10] = [
    "cuda",
    "first",
    "early",
    ".",
    "trees/one/inc",
    "trees/two/inc",
    "trees/one",
    "trees/two",
    "relative",
    "../outside",
];
/// Each with the macro that it defines. `last` always has the first two.
const HEADERS: [(&str, &str); 3] = [("value.h", "VALUE"), ("deep/other.h", "OTHER"), ("extra.h", "EXTRA")];
const OUTER: [&str; 3] = ["-optf options/inner.txt", "-Iearly -optf options/inner.txt", "-optf links/options.txt"];
const INNER: [&str; 3] = ["-DOPTION=1", "-DOPTION=2", "-DOPTION=1 -Itrees/two"];
const VARIABLES: [(&str, &[&str]); 6] = [
    ("NVCC_APPEND_FLAGS", &["-DFLAG=1", "-DFLAG=2", "-Iearly"]),
    ("CPATH", &["relative", "../outside", "links/now"]),
    ("CXXFLAGS", &["-MMD", "-Irelative", "-DFLAG=3"]),
    ("NVVM_FLAGS", &["-O0"]),
    ("PTXAS_FLAGS", &["-O0"]),
    ("CUDA_BUILD_STEPS", &["off"]),
];

#[derive(Clone, Copy, Debug)]
enum Change {
    EditSource,
    AddOrRemoveSource,
    RenameSource,
    WriteHeader,
    MoveOldHeader,
    LinkHeader,
    RemoveHeader,
    PointLink,
    SwapFolders,
    EditOptions,
    MoveOldOptions,
    SetVariable,
    ChooseArchs,
    Clean,
}

/// Headers are removed as often as they are made, or the first folders would soon hide all others.
const CHANGES: [Change; 18] = {
    use Change::*;
    [
        EditSource,
        AddOrRemoveSource,
        RenameSource,
        WriteHeader,
        MoveOldHeader,
        LinkHeader,
        RemoveHeader,
        RemoveHeader,
        RemoveHeader,
        PointLink,
        PointLink,
        SwapFolders,
        EditOptions,
        MoveOldOptions,
        SetVariable,
        SetVariable,
        ChooseArchs,
        Clean,
    ]
};

struct Walk {
    project: Project,
    random: Seeded,
    variables: BTreeMap<&'static str, &'static str>,
    archs: &'static [u32],
}

fn source(variant: usize) -> String {
    let head = "#include \"value.h\"\n#include <deep/other.h>\n#if __has_include(<extra.h>)\n#include <extra.h>\n#else\n\
                #define EXTRA 0\n#endif\n#ifndef FLAG\n#define FLAG 0\n#endif\n";
    let value =
        format!("VALUE + 100 * OTHER + 10000 * EXTRA + 1000000 * FLAG + 10000000 * OPTION + *out * {}", variant / 2);
    [head, &"// A comment that moves a line.\n".repeat(variant % 2), &kernel("k", &value)].concat()
}

impl Walk {
    fn new(seed: u64) -> Self {
        let spec = FLAGS.iter().fold(Spec::new().dir("cuda"), |spec, flag| spec.flag(*flag));
        let project = Project::prebuilt(&[spec.compile_fatbin("k")]).with_headers(Headers::None);
        project.write("cuda/k0.cu", source(0)).write("last/value.h", "#define VALUE 99");
        project.write("last/deep/other.h", "#define OTHER 99").write("trees/one/inc/value.h", "#define VALUE 98");
        project.write("trees/two/inc/value.h", "#define VALUE 97").write("trees/two/deep/other.h", "#define OTHER 98");
        project.write("options/outer.txt", OUTER[0]).write("options/inner.txt", INNER[0]);
        project.write("options/spare.txt", "-DOPTION=3");
        link(&project, "../options/spare.txt", "links/options.txt");
        ["links/now", "links/current"].iter().for_each(|at| link(&project, "../trees/one", at));
        Self { project, random: Seeded(seed), variables: BTreeMap::new(), archs: &[80] }
    }

    fn sources(&self) -> Vec<PathBuf> {
        let mut paths = cuda_build_toolkit::files::children(&self.project.path("cuda"));
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "cu"));
        paths.sort();
        paths
    }

    fn change(&mut self, change: Change, step: usize) {
        let (sources, project, random) = (self.sources(), &self.project, &mut self.random);
        let (old, new) = (random.pick(&sources), project.path(format!("cuda/k{step}.cu")));
        let (place, (name, defined)) = (random.below(FOLDERS.len()), random.pick(&HEADERS));
        // Few values, so that the walk comes back to states that the cache knows.
        let value = 3 * place + random.below(3);
        let (header, text) = (Path::new(FOLDERS[place]).join(name), format!("#define {defined} {value}\n"));
        let (file, options) = match random.below(3) {
            0 => ("options/outer.txt", random.pick(&OUTER)),
            1 => ("options/inner.txt", random.pick(&INNER)),
            _ => ("options/spare.txt", random.pick(&INNER)),
        };
        match change {
            Change::EditSource => _ = project.write(old, source(random.below(4))),
            Change::AddOrRemoveSource if sources.len() == 1 && random.below(3) == 0 => {
                _ = project.write(new, source(0))
            }
            Change::AddOrRemoveSource if sources.len() > 1 => fs::remove_file(old).unwrap(),
            Change::AddOrRemoveSource => move_old_file(project, old, &source(random.below(4))),
            Change::RenameSource => fs::rename(old, new).unwrap(),
            Change::WriteHeader => _ = project.write(header, text),
            Change::MoveOldHeader => move_old_file(project, header, &text),
            Change::LinkHeader => {
                let target = project.outside(format!("linked/{defined}-{value}"));
                if !target.exists() {
                    move_old_file(project, &target, &text);
                }
                link(project, target, header);
            }
            Change::RemoveHeader => {
                let places = FOLDERS.iter().map(|folder| project.path(folder).join(name));
                let headers: Vec<_> = places.filter(|path| path.exists()).collect();
                if !headers.is_empty() {
                    fs::remove_file(random.pick(&headers)).unwrap();
                }
            }
            Change::PointLink => match random.pick(&["links/now", "links/current", "links/options.txt"]) {
                at @ "links/options.txt" => {
                    link(project, random.pick(&["../options/spare.txt", "../options/inner.txt"]), at)
                }
                at => link(project, random.pick(&["../trees/one", "../trees/two", "../nowhere"]), at),
            },
            Change::SwapFolders if random.below(2) == 0 => swap(project, "trees/one", "trees/two"),
            Change::SwapFolders => swap(project, "trees/one/inc", "trees/two/inc"),
            Change::EditOptions => _ = project.write(file, options),
            Change::MoveOldOptions => move_old_file(project, file, options),
            Change::SetVariable => {
                let (name, values) = random.pick(&VARIABLES);
                if self.variables.remove(name).is_none() {
                    self.variables.insert(name, random.pick(values));
                }
            }
            Change::ChooseArchs => self.archs = random.pick(&[&[80][..], &[86], &[75], &[80, 86]]),
            Change::Clean => _ = project.cargo("clean").ok(),
        }
    }

    fn plain_nvcc(&self, source: &Path) -> PathBuf {
        let (mut nvcc, output) = (self.project.nvcc(), self.project.outside("plain.fatbin"));
        nvcc.args(["-fatbin", "-lineinfo", "-Xptxas=-v"]);
        // With `-MMD` plain nvcc leaves a file in the package, which would run the script again.
        nvcc.args(
            self.variables.get("CXXFLAGS").filter(|flag| **flag != "-MMD").map(|flag| format!("-Xcompiler={flag}")),
        );
        for (arch, kind) in self.archs.iter().flat_map(|arch| [(arch, "sm"), (arch, "compute")]) {
            nvcc.arg(format!("-gencode=arch=compute_{arch},code={kind}_{arch}"));
        }
        nvcc.args(FLAGS).arg(source).arg("-o").arg(&output).env("TMPDIR", self.project.outside(""));
        nvcc.envs(&self.variables).current_dir(&self.project.root).ok();
        output
    }

    fn check(&self, context: &str) {
        let (project, sources) = (&self.project, self.sources());
        let archs = self.archs.iter().map(|arch| format!("{arch}+PTX")).collect::<Vec<_>>().join(",");
        let variables: Vec<_> = self.variables.clone().into_iter().chain([("CUDA_ARCHS", archs.as_str())]).collect();
        let build = project.build(&variables);
        assert_eq!(build.files.len(), sources.len(), "{context}");
        for (source, ours) in sources.iter().zip(&build.files) {
            let code = |file: &Path| (project.cuda.code_words(file), project.cuda.dump("-ptx", file));
            assert_eq!(code(ours), code(&self.plain_nvcc(source)), "{context}");
        }
        let again = project.cargo("build -v").envs(variables).ok();
        assert!(again.stderr.contains("Fresh demo"), "{context}\n{}", again.stderr);
    }
}

#[test]
fn a_random_walk_of_changes_always_equals_plain_nvcc() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut walk = Walk::new(setting("CUDA_TESTS_SEED", 3) as u64);
    walk.check("at the start");
    for step in 1..=setting("CUDA_TESTS_STEPS", 12_usize) {
        let change = walk.random.pick(&CHANGES);
        walk.change(change, step);
        let context = format!("step {step}: {change:?}, with {:?}", walk.variables);
        println!("{context}");
        walk.check(&context);
    }
}
