//! What users do to a project, at random. After each step, the program of `cargo cuda run` must have plain nvcc's code.
//!
//! `CUDA_TESTS_SEED` chooses the walks, and `CUDA_TESTS_STEPS` the length of each.

use std::collections::HashMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use cuda_tests::{Cuda, Headers, Project, Run, Spec, lasting_dir, processes_of, wait_until};

use super::{copy_old, path_with_gpu};
use crate::launcher::{PRINTS_PTX, kernel, package};
use crate::library::Seeded;

/// A way to build `cuda/k.cu`, for this machine's GPU unless there is a list.
struct Builder {
    name: &'static str,
    dependency: &'static str,
    /// It defines `SCRIPT=0`.
    script: &'static str,
    /// A file of its build tool, which defines `TOOL=0`.
    file: Option<(&'static str, &'static str)>,
    /// Whether it makes `libk.a`, and not `k.ptx`.
    is_library: bool,
}

const CUDA_BUILD: Builder = Builder { name: "cuda-build", dependency: "", script: "", file: None, is_library: false };
const CC: Builder = Builder {
    name: "cc",
    dependency: r#"cc = "1""#,
    script: r#"cc::Build::new().cuda(true).cudart("static").debug(false).flag("-arch=native").includes(["first", "last"])
                   .flag("-DSCRIPT=0").file("cuda/k.cu").compile("k")"#,
    file: None,
    is_library: true,
};
const CUDAFORGE: Builder = Builder {
    name: "cudaforge",
    dependency: r#"cudaforge = "=0.1.6""#,
    script: r#"cudaforge::KernelBuilder::new().source_files(["cuda/k.cu"]).arg("-Ifirst").arg("-Ilast").arg("-DSCRIPT=0")
                   .build_ptx().unwrap()"#,
    ..CUDA_BUILD
};
const BINDGEN_CUDA: Builder = Builder {
    name: "bindgen_cuda",
    dependency: r#"bindgen_cuda = "=0.1.6""#,
    script: r#"bindgen_cuda::Builder::default().kernel_paths(vec!["cuda/k.cu"]).arg("-Ifirst").arg("-Ilast").arg("-DSCRIPT=0")
                   .build_ptx().unwrap()"#,
    ..CUDA_BUILD
};
const CMAKE: Builder = Builder {
    name: "cmake",
    dependency: r#"cmake = "0.1""#,
    script: r#"let out = cmake::Config::new(".").profile("Release").define("FLAG", "-DSCRIPT=0").build();
               println!("cargo:rustc-link-search={}", out.display());
               for name in ["static=k", "cudart_static", "stdc++"] { println!("cargo:rustc-link-lib={name}") }"#,
    file: Some((
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nset(CMAKE_CUDA_ARCHITECTURES OFF)\nproject(k CUDA)\nadd_library(k STATIC cuda/k.cu)\n\
         target_include_directories(k PRIVATE first last)\ntarget_compile_options(k PRIVATE -arch=native ${FLAG} -DTOOL=0)\n\
         install(TARGETS k DESTINATION .)\n",
    )),
    is_library: true,
};
/// Its output lies outside the target folder, and both checkouts share it.
const MAKE: Builder = Builder {
    name: "make",
    script: r#"assert!(std::process::Command::new("make").arg("FLAG=-DSCRIPT=0").status().unwrap().success())"#,
    file: Some((
        "Makefile",
        "all: ../k.ptx\n\tcp ../k.ptx $(OUT_DIR)\n\
         ../k.ptx: cuda/k.cu\n\tnvcc -ptx -arch=native -Ifirst -Ilast $(FLAG) -DTOOL=0 cuda/k.cu -o $@\n",
    )),
    ..CUDA_BUILD
};

#[derive(Clone, Copy, Debug)]
enum Change {
    Edit,
    CopyWithOldTime,
    RemoveHeader,
    SwitchBranch,
    SwitchCheckout,
    ChooseList,
    ChooseToolkit,
    SwapGpu,
    Clean,
    RestoreTarget,
    Kill,
}

const CHANGES: [Change; 14] = {
    use Change::*;
    [
        Edit,
        Edit,
        CopyWithOldTime,
        CopyWithOldTime,
        RemoveHeader,
        SwitchBranch,
        SwitchCheckout,
        ChooseList,
        ChooseToolkit,
        SwapGpu,
        Clean,
        RestoreTarget,
        Kill,
        Kill,
    ]
};

struct Walk {
    builder: Builder,
    project: Project,
    random: Seeded,
    /// The one in use comes first.
    checkouts: [PathBuf; 2],
    toolkits: [Cuda; 2],
    list: &'static [u32],
    gpu: u32,
    /// What plain nvcc made of each state.
    known: HashMap<String, Vec<String>>,
}

fn source(added: usize) -> String {
    let value = format!("*out * (V + 10 * SCRIPT + 100 * TOOL + 1000 * {added} + 10000 * __CUDACC_VER_MAJOR__)");
    format!("#include <v.h>\n#ifndef TOOL\n#define TOOL 0\n#endif\n{}", kernel("k", &value))
}

/// The digit after `name` in a file.
fn digit(path: &Path, name: &str) -> (String, usize) {
    let text = fs::read_to_string(path).unwrap();
    let at = text.find(name).unwrap() + name.len();
    (text, at)
}

fn instructions(ptx: &str) -> Vec<String> {
    ptx.lines().filter(|line| line.ends_with(';') || line.starts_with(".target")).map(String::from).collect()
}

impl Walk {
    fn new(builder: Builder, seed: u64) -> Self {
        let headers = if builder.is_library { Headers::Few } else { Headers::None };
        let programs: &[&str] = if builder.file.is_some() { &[builder.name, "make"] } else { &[] };
        let mut project = Project::prebuilt(&[]).with_headers(headers).with_programs(programs);
        fs::remove_file(project.path("src/lib.rs")).unwrap();
        if builder.script.is_empty() {
            let spec = Spec::new().dir("cuda").includes(["first", "last"]).flag("-DSCRIPT=0");
            project = project.with_prebuilt_script(&[spec.compile_ptx("k")]);
            project.write("src/main.rs", PRINTS_PTX.replace("/k.ptx", "/k/k.ptx"));
        } else {
            package(
                &project,
                "",
                "demo",
                &format!("[workspace]\n[build-dependencies]\n{}\n", builder.dependency),
                builder.script,
            );
            let keeps_kernel = r#"extern "C" { fn k(); } fn main() { std::hint::black_box(k as *const ()); }"#;
            project.write("src/main.rs", if builder.is_library { keeps_kernel } else { PRINTS_PTX });
        }
        project.write("cuda/k.cu", source(0)).write("last/v.h", "#define V 0").write("first/notes", "");
        builder.file.iter().for_each(|(name, text)| _ = project.write(name, text));
        // The helper's own dependencies are compiled once.
        project.target = lasting_dir(&format!("walk-{}-{seed}", builder.name));
        project.cargo("clean --workspace").ok();
        let checkouts = [project.root.clone(), project.outside("second")];
        let toolkits = [Cuda::standard(), Cuda::conda("12.9", &[])];
        let walk = Self {
            builder,
            project,
            random: Seeded(seed),
            checkouts,
            toolkits,
            list: &[],
            gpu: 80,
            known: HashMap::new(),
        };
        walk.shell("git init -qb one && git add -A && git commit -qm one && git checkout -qb two && cp -a . ../second");
        walk
    }

    fn shell(&self, line: &str) {
        let mut shell = self.project.command("sh");
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        shell.args(["-c", line]).current_dir(&self.checkouts[0]).ok();
    }

    fn run(&self) -> Command {
        let list = Vec::from_iter(self.list.iter().map(|arch| format!("--archs {arch}-real"))).join(" ");
        let mut run = self.project.cargo_cuda(&format!("run {list}"));
        run.current_dir(&self.checkouts[0]).env("CUDA_PATH", &self.toolkits[0].root);
        run.env("PATH", path_with_gpu(&self.project, &format!("{}.{}", self.gpu / 10, self.gpu % 10)));
        if !self.builder.script.is_empty() {
            run.env_remove("CUDA_BUILD_LAUNCHER");
        }
        run
    }

    /// A file of the checkout with a new text. There are few of those, so that the walk comes back to known states.
    fn edit(&mut self) -> (PathBuf, String) {
        let (root, value) = (&self.checkouts[0], self.random.below(3));
        let with_digit = |name: &str, label: &str| {
            let (mut text, at) = digit(&root.join(name), label);
            text.replace_range(at..=at, &value.to_string());
            (root.join(name), text)
        };
        match (self.random.below(5), self.builder.file) {
            (0, _) => (root.join("cuda/k.cu"), source(value)),
            (1, _) => (root.join("first/v.h"), format!("#define V {}", value + 3)),
            (2, _) => with_digit("build.rs", "-DSCRIPT="),
            (3, Some((name, _))) => with_digit(name, "-DTOOL="),
            _ => (root.join("last/v.h"), format!("#define V {value}")),
        }
    }

    fn change(&mut self, change: Change) {
        match change {
            Change::Edit | Change::CopyWithOldTime => match (change, self.edit()) {
                (Change::Edit, (path, text)) => fs::write(path, text).unwrap(),
                (_, (path, text)) => copy_old(&path, text),
            },
            Change::RemoveHeader => _ = fs::remove_file(self.checkouts[0].join("first/v.h")),
            Change::SwitchBranch => self.shell(
                "git rm -rq --cached . && git add -A && git commit -qm edits --allow-empty && git checkout -q -",
            ),
            Change::SwitchCheckout => self.checkouts.reverse(),
            Change::ChooseList => self.list = self.random.pick(&[&[][..], &[80], &[86], &[80, 86]]),
            Change::ChooseToolkit => self.toolkits.reverse(),
            Change::SwapGpu => self.gpu = if self.gpu == 80 { 86 } else { 80 },
            Change::Clean => _ = self.project.cargo("clean -p demo").current_dir(&self.checkouts[0]).ok(),
            // It takes the place of the one that was saved the time before.
            Change::RestoreTarget => self.shell(
                r#"cd .. && cp -a "$CARGO_TARGET_DIR" saving && mkdir -p saved && rm -r "$CARGO_TARGET_DIR" &&
                   if [ -d saved/debug ]; then mv saved "$CARGO_TARGET_DIR"; else rmdir saved; cp -a saving "$CARGO_TARGET_DIR"; fi &&
                   mv saving saved"#,
            ),
            Change::Kill => {
                let mut verb = self.run().process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
                std::thread::sleep(Duration::from_millis(self.random.below(1500) as u64));
                cuda_tests::signal("KILL", format!("-{}", verb.id()));
                verb.wait().unwrap();
                wait_until("the build has ended", || processes_of(&self.project).is_empty());
            }
        }
    }

    /// The code of a clean build by plain nvcc.
    fn expected(&mut self) -> Vec<String> {
        let (root, cuda, output) = (&self.checkouts[0], &self.toolkits[0], self.project.outside("plain"));
        let define = |name: &str, label: &str| {
            let (text, at) = digit(&root.join(name), label);
            format!("{label}{}", &text[at..=at])
        };
        let mut flags = ["-Ifirst", "-Ilast", "cuda/k.cu"].map(String::from).to_vec();
        flags.push(define("build.rs", "-DSCRIPT="));
        flags.extend(self.builder.file.map(|(name, _)| define(name, "-DTOOL=")));
        let archs = if self.list.is_empty() { &[self.gpu][..] } else { self.list };
        match self.builder.is_library {
            true => flags.extend(
                archs.iter().map(|it| format!("-gencode=arch=compute_{it},code=sm_{it}")).chain(["-fatbin".into()]),
            ),
            false => flags.extend([format!("-arch=compute_{}", archs[0]), "-ptx".into()]),
        }
        let texts = ["cuda/k.cu", "first/v.h", "last/v.h"].map(|name| fs::read_to_string(root.join(name)).ok());
        let compile = || {
            cuda.tool("nvcc").envs(Headers::None.variable()).args(&flags).arg("-o").arg(&output).current_dir(root).ok();
            match self.builder.is_library {
                true => machine_code(&output),
                false => instructions(&fs::read_to_string(&output).unwrap()),
            }
        };
        self.known.entry(format!("{cuda:?} {flags:?} {texts:?}")).or_insert_with(compile).clone()
    }

    fn check(&mut self, context: &str) {
        let ran = self.run().run();
        assert_eq!(ran.code, Some(0), "{context}\n{}", ran.all());
        let code = if self.builder.is_library {
            machine_code(&self.project.binary("demo"))
        } else {
            instructions(&ran.stdout)
        };
        assert_eq!(code, self.expected(), "{context}\n{}", ran.stderr);
        let again = self.run().ok();
        assert!(!again.stderr.contains("Stale"), "{context}\n{}\nand then\n{}", ran.stderr, again.stderr);
    }
}

/// The architectures and the instructions.
fn machine_code(file: &Path) -> Vec<String> {
    let cuda = Cuda::standard();
    [cuda.images(file), vec![cuda.code_words(file)]].concat()
}

fn walk(builder: Builder) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let seed = setting("CUDA_TESTS_SEED", 1) as u64;
    let mut walk = Walk::new(builder, seed);
    walk.random = Seeded(seed * 100 + walk.builder.name.len() as u64);
    walk.check("at the start");
    for step in 1..=setting("CUDA_TESTS_STEPS", 4_usize) {
        // Changes pile up between two builds, and a kill has something to interrupt.
        let changes = Vec::from_iter((0..=walk.random.below(3)).map(|_| walk.random.pick(&CHANGES)));
        changes.iter().for_each(|&change| walk.change(change));
        let context = format!("{}, step {step}: {changes:?}", walk.builder.name);
        println!("{context}");
        walk.check(&context);
    }
}

#[test]
fn a_random_walk_with_cuda_build() {
    walk(CUDA_BUILD);
}

#[test]
fn a_random_walk_with_cc() {
    walk(CC);
}

#[test]
fn a_random_walk_with_cudaforge() {
    walk(CUDAFORGE);
}

#[test]
fn a_random_walk_with_bindgen_cuda() {
    walk(BINDGEN_CUDA);
}

#[test]
fn a_random_walk_with_cmake() {
    walk(CMAKE);
}

#[test]
fn a_random_walk_with_make() {
    walk(MAKE);
}
