//! `cargo cuda objdump`: the listing, disassembly, extraction, and bad files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cuda_tests::{Cuda, Project, Run, cargo_cuda, conda_package};
use serde_json::Value;
use tempfile::tempdir;

use crate::device_code::{MIXED, answer, compiled, field, fixture, listed, nvcc, on_file, zoo};

/// The cubins in a folder, sorted, without the padding that a container adds.
fn cubins(folder: &Path) -> Vec<Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        let mut data = fs::read(path).unwrap();
        data.truncate(data.iter().rposition(|&byte| byte != 0).unwrap());
        data
    };
    let mut cubins: Vec<_> = paths.filter(|path| path.extension().unwrap() == "cubin").map(read).collect();
    cubins.sort();
    cubins
}

/// Each image's architecture, from the headings that cuobjdump prints. Unlike its list, they have the suffix `f`.
fn images_by_cuobjdump(cuda: &Cuda, file: &Path) -> Vec<String> {
    let said = cuda.tool("cuobjdump").arg("-all").arg(file).ok().stdout;
    let image = |block: &str| {
        let arch = block.lines().find_map(|line| line.trim().strip_prefix("arch = sm_"))?;
        Some(format!("{}_{arch}", if block.starts_with("ptx") { "compute" } else { "sm" }))
    };
    let mut images: Vec<_> = said.split("Fatbin ").filter_map(image).collect();
    images.sort();
    images
}

#[test]
fn images_equal_cuobjdumps_on_every_toolkit_and_compression() {
    let mut compressions = std::collections::BTreeSet::new();
    for cuda in Cuda::generations() {
        let can_concat = cuda.tool("nvcc").arg("--help").ok().stdout.contains("--concat");
        let modes =
            ["--no-compress", "--compress-mode=size", "--compress-mode=speed -Xfatbin=-compress-all", "--concat"];
        for mode in &modes[..3 + usize::from(can_concat)] {
            let file = compiled(&cuda, &["twice.cu"], MIXED, &format!("-fatbin -rdc=true {mode}"));
            assert_eq!(listed(&file), ["compute_80", "sm_100f", "sm_80", "sm_90a"], "{cuda:?} {mode}");
            assert_eq!(listed(&file), images_by_cuobjdump(&cuda, &file), "{cuda:?} {mode}");

            let (ours, theirs) = (tempdir().unwrap(), tempdir().unwrap());
            cargo_cuda().args(["objdump", "--extract"]).arg(ours.path()).arg("--file").arg(&file).ok();
            cuda.tool("cuobjdump").args(["-xelf", "all"]).arg(&file).current_dir(&theirs).ok();
            assert_eq!(cubins(ours.path()).len(), 3);
            assert!(cubins(ours.path()) == cubins(theirs.path()), "{cuda:?} {mode}");

            // Each image says the same of itself once it is a file of its own.
            let mut alone: Vec<_> =
                fs::read_dir(&ours).unwrap().flat_map(|entry| listed(&entry.unwrap().path())).collect();
            alone.sort();
            assert_eq!(alone, listed(&file));
            compressions.extend(field(&on_file("objdump --message-format json", &file).ok(), "image", "compression"));
        }
    }
    assert_eq!(Vec::from_iter(compressions), ["lz4", "none", "zstd"]);
}

#[test]
fn the_listing_needs_no_toolkit_and_names_kernels_and_sources() {
    let file = zoo(&Cuda::standard());
    let ran = cargo_cuda().env("PATH", "").args(["objdump", "--file"]).arg(&file).ok();
    ran.says("4 images in 1 module").says("(100.0%)").says("zoo::tile<512>(float*)").says("yes    zoo.cu");
    let image = &on_file("objdump --arch 90 --kernel copy4 --message-format json", &file).ok().messages("image")[..];
    let [image] = image else { panic!("{image:?}") };
    assert_eq!((&image["kind"], &image["arch"], &image["line_info"]), (&"sass".into(), &"sm_90a".into(), &true.into()));
    assert_eq!(image["kernels"], serde_json::json!([{ "name": "copy4", "symbol": "copy4" }]));
}

#[test]
fn stripped_programs_and_the_ptx_of_rdc_are_read() {
    let (cuda, folder) = (Cuda::standard(), tempdir().unwrap());
    let stripped = folder.path().join("stripped");
    Command::new("strip").arg(answer(&cuda, "sm_80 compute_80", true)).arg("-o").arg(&stripped).ok();
    assert_eq!(listed(&stripped), images_by_cuobjdump(&cuda, &stripped));
    let ran = on_file("objdump --message-format json", &stripped).ok();
    let kinds: Vec<_> = field(&ran, "image", "linkage").into_iter().zip(field(&ran, "image", "kind")).collect();
    let count = |linkage: &str, kind: &str| kinds.iter().filter(|it| it.0 == linkage && it.1 == kind).count();
    assert_eq!((count("linked", "sass"), count("relocatable", "ptx")), (1, 2));
}

#[test]
fn embedded_code_is_found_in_every_kind_of_rust_artifact() {
    let project = Project::new("");
    let cuda = &project.cuda;
    for (name, images, flags) in
        [("a.ptx", "compute_80", "-ptx"), ("b.ptx", "compute_90", "-ptx"), ("c.cubin", "sm_86", "-cubin")]
    {
        project.write(name, fs::read(compiled(cuda, &["zoo.cu"], images, flags)).unwrap());
    }
    project.write("d.fatbin", fs::read(zoo(cuda)).unwrap());
    project.package("", "demo", "[lib]\ncrate-type = [\"rlib\", \"cdylib\", \"staticlib\"]\n[workspace]", "");
    project.write("src/main.rs", "fn main() { println!(\"{}\", demo::size()) }").write(
        "src/lib.rs",
        r#"const TEXTS: [&str; 3] = [include_str!("../a.ptx"), include_str!("../b.ptx"), ".global is only a word here"];
           static BYTES: [&[u8]; 2] = [include_bytes!("../c.cubin"), include_bytes!("../d.fatbin")];
           #[no_mangle] pub extern "C" fn size() -> usize { std::hint::black_box((TEXTS, &BYTES)).0.len() }"#,
    );
    let expected = ["compute_80", "compute_80", "compute_90", "sm_100f", "sm_80", "sm_86", "sm_90a"];
    let mut built = field(&project.cargo_cuda("objdump --bin demo --message-format json").ok(), "image", "arch");
    built.sort();
    assert_eq!(built, expected);
    project.cargo("build").ok();
    for library in ["libdemo.so", "libdemo.a", "libdemo.rlib"] {
        assert_eq!(listed(&project.binary(library)), expected, "{library}");
    }

    // A Rust string has no terminator, and still comes out as it went in.
    let paths = field(
        &project.cargo_cuda("objdump --bin demo -a 90 --extract out --message-format json").ok(),
        "extracted",
        "path",
    );
    let ptx = paths.iter().find(|path| path.ends_with(".ptx")).unwrap();
    assert!(fs::read(project.path(ptx)).unwrap() == fs::read(project.path("b.ptx")).unwrap());
}

#[test]
fn machine_code_comes_with_its_source_and_instruction_mix() {
    let file = zoo(&Cuda::standard());
    let ran = on_file("objdump --sass --kernel copy4 --arch 80 --color always", &file).ok();
    ran.says("to[threadIdx.x] = from[threadIdx.x];").says("LDG.E.128").says("loads 1 x 128-bit").says("\x1b[");
    ran.never_says("staged");

    let mix = |kernel: &str| {
        let ran = on_file(&format!("objdump --sass -k {kernel} -a 90 --message-format json"), &file).ok();
        ran.messages("code").remove(0)["mix"].take()
    };
    assert_eq!(mix("tensor")["tensor"], serde_json::json!({ "HMMA.1688.F16": 1 }));
    assert_eq!(mix("_ZN3zoo4tileILi512EEEvPf")["shared_loads"]["32"], 1);
    assert!(!mix("sp*")["local_stores"].as_object().unwrap().is_empty());

    on_file("objdump --ptx --kernel zoo::tile<512>", &file)
        .ok()
        .says("__syncthreads();")
        .says("bar.sync")
        .never_says("copy4");
    on_file("objdump --elf --arch 80", &file).ok().says("EIATTR_REGCOUNT");
}

#[test]
fn one_call_of_nvdisasm_gives_each_kernel_its_own_instructions() {
    let (cuda, folder) = (Cuda::standard(), tempdir().unwrap());
    let (file, counting) = (compiled(&cuda, &["zoo.cu"], "sm_86", "-cubin"), folder.path().join("nvdisasm"));
    let script = format!("#!/bin/sh\necho >> \"$0.calls\"\nexec {:?} \"$@\"\n", cuda.root.join("bin/nvdisasm"));
    crate::sanitize::replay::executable(&counting, &script);
    let ran = on_file("objdump --sass --message-format json", &file).env("CARGO_CUDA_NVDISASM", &counting).ok();
    assert_eq!(fs::read_to_string(counting.with_extension("calls")).unwrap(), "\n");

    let oracle = cuda.tool("cuobjdump").arg("-sass").arg(&file).ok().stdout;
    let count = |function: &str| {
        let instructions = function.lines().filter(|line| line.contains(';') && !line.contains("NOP"));
        (function.lines().next().unwrap().to_owned(), instructions.count() as u64)
    };
    let expected: BTreeMap<_, _> = oracle.split("Function : ").skip(1).map(count).collect();
    let own =
        |code: Value| (code["symbol"].as_str().unwrap().to_owned(), code["mix"]["instructions"].as_u64().unwrap());
    assert_eq!((ran.messages("code").into_iter().map(own).collect(), expected.len()), (expected, 5));
}

fn total(bytes: &Value) -> u64 {
    bytes.as_object().unwrap().values().map(|part| part.as_u64().unwrap()).sum()
}

#[test]
fn sizes_are_those_of_the_sections_and_add_up() {
    let cuda = Cuda::standard();
    let cubin = compiled(&cuda, &["zoo.cu"], "sm_86", "-cubin");
    let table = Command::new("readelf").arg("-SW").arg(&cubin).ok().stdout;
    let sizes = on_file("objdump --sizes --message-format json", &cubin).ok().messages("size");
    assert_eq!(sizes.len(), 5);
    for size in sizes {
        let row = table.split_once(&format!("] .text.{} ", size["symbol"].as_str().unwrap())).unwrap().1;
        assert_eq!(size["bytes"], u64::from_str_radix(row.split_whitespace().nth(3).unwrap(), 16).unwrap());
        assert_eq!((&size["arch"], &size["unpacked"]["line_info"]), (&"sm_86".into(), &0.into()));
    }

    let file = zoo(&cuda);
    let images = on_file("objdump --message-format json", &file).ok().messages("image");
    let ran = on_file("objdump --sizes --message-format json", &file).ok();
    assert_eq!(ran.messages("size").len(), 5 * 4);
    let totals = |by: &'static str| ran.messages("size-total").into_iter().filter(move |total| total["by"] == by);
    for (ours, theirs) in [("stored", "bytes"), ("unpacked", "unpacked_bytes")] {
        for by in ["all", "crate", "source", "arch"] {
            let listed: u64 = images.iter().map(|image| image[theirs].as_u64().unwrap()).sum();
            assert_eq!(totals(by).map(|it| total(&it[ours])).sum::<u64>(), listed, "{by} {ours}");
        }
    }
    assert_eq!(Vec::from_iter(totals("template").map(|it| it["name"].clone())), ["zoo::tile"]);

    // The line info is what nvcc's output loses without it, but for the headers and names of its sections.
    let without = compiled(&cuda, &["zoo.cu"], MIXED, "-fatbin");
    let without = on_file("objdump --sizes --message-format json", &without).ok().messages("size-total").pop().unwrap();
    let with = totals("all").next().unwrap();
    let (lost, lines) = (total(&with["unpacked"]) - total(&without["unpacked"]), &with["unpacked"]["line_info"]);
    assert!((lost * 85 / 100..=lost).contains(&lines.as_u64().unwrap()), "{lines} of {lost}");

    on_file("objdump --sizes", &file).ok().says("zoo.cu").says("zoo::tile, 1 instance").says("prune --strip-lines");
    on_file("objdump --sizes -k copy4 -a 90", &file).ok().says("sm_90a").never_says("sm_80").never_says("spill");
}

#[test]
fn source_lines_survive_the_way_a_file_was_saved() {
    let (cuda, folder) = (Cuda::standard(), tempfile::TempDir::with_prefix("é t").unwrap());
    let (source, file) = (folder.path().join("naïve.cu"), folder.path().join("k.fatbin"));
    fs::write(&source, b"\xef\xbb\xbf// caf\xe9\r\n__global__ void k(int *p) {\r\n\t*p = 7; // d\xe9j\xe0\r\n}\r\n")
        .unwrap();
    nvcc(&cuda, "sm_80 compute_80", "-fatbin -lineinfo").arg(&source).arg("-o").arg(&file).ok();
    for view in ["objdump --sass", "objdump --ptx"] {
        on_file(view, &file).ok().says("// naïve.cu:3  *p = 7; // déjà\n");
    }
}

#[test]
fn a_miss_lists_what_there_is() {
    let file = zoo(&Cuda::standard());
    on_file("objdump --sass --kernel tiel", &file).exits(2).says("nearest names are:\n    zoo::tile<512>\n");
    on_file("objdump --arch 75", &file).exits(2).says("80 90a 100f");
    on_file("objdump --ptx --arch 90", &file).exits(2).says("no PTX");
    on_file("objdump --cfg", &file).exits(2).says("--kernel copy4");
}

#[test]
fn the_control_flow_graph_is_dot_or_svg() {
    let (file, folder) = (zoo(&Cuda::standard()), tempdir().unwrap());
    let dot = on_file("objdump --cfg --kernel spill", &file).ok().stdout;
    assert!(dot.starts_with("digraph") && dot.contains("->"), "{dot}");

    let mut draw = on_file("objdump --cfg --kernel spill -o graph.svg", &file);
    draw.current_dir(&folder).env("PATH", cuda_tests::path_with(&["dot"])).ok();
    assert!(fs::read_to_string(folder.path().join("graph.svg")).unwrap().contains("<svg"));
    draw.env("PATH", folder.path()).exits(3).says("graphviz");
}

#[test]
fn extracted_names_neither_collide_nor_escape() {
    let folder = tempdir().unwrap();
    let mut data = fs::read(zoo(&Cuda::standard())).unwrap();
    let name = data.windows(6).position(|window| window == b"zoo.cu").unwrap();
    data[name..name + 6].copy_from_slice(b"../..\x1b");
    let file = folder.path().join("twice.fatbin");
    fs::write(&file, data.repeat(2)).unwrap();
    on_file("objdump --extract a/b", &file).current_dir(&folder).ok();
    let written = walkdir::WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    assert_eq!((fs::read_dir(folder.path().join("a/b")).unwrap().count(), written.count()), (8, 9));
    on_file("objdump --color always", &file).ok().never_says("..\x1b");
}

#[test]
fn cut_files_and_lying_sizes_are_bad_input() {
    let (cuda, folder) = (Cuda::standard(), tempdir().unwrap());
    let path = folder.path().join("bad");
    let refused = |data: &[u8]| {
        fs::write(&path, data).unwrap();
        for verb in ["objdump", "objdump --runs-on 80", "report", "prune --archs 80 -o /nowhere/x"] {
            on_file(verb, &path).exits(2).says("could not read the device code");
        }
    };
    let whole = [
        zoo(&cuda),
        answer(&cuda, "sm_80", false),
        compiled(&cuda, &["zoo.cu"], "sm_86", "-cubin"),
        compiled(&cuda, &["zoo.cu"], "compute_80", "-ptx"),
        compiled(&cuda, &["twice.cu"], MIXED, "-lib -rdc=true"),
    ];
    for data in whole.iter().map(|file| fs::read(file).unwrap()) {
        for len in [0, 10, data.len() / 2, data.len() - 9] {
            refused(&data[..len]);
        }
    }
    // The container's size; the entry's header, payload, compressed and unpacked sizes.
    let packed = fs::read(compiled(&cuda, &["twice.cu"], MIXED, "-fatbin -rdc=true --compress-mode=size")).unwrap();
    for at in [12, 22, 28, 34, 72, 75] {
        let mut data = packed.clone();
        data[at] ^= 0x20;
        refused(&data);
    }
    refused(&fs::read(fixture("zoo.cu")).unwrap());

    let mut data = packed.clone();
    data[packed.windows(4).rposition(|window| window == b"\x28\xb5\x2f\xfd").unwrap()] = 0;
    fs::write(&path, data).unwrap();
    for verb in ["objdump", "objdump --runs-on 100", "report"] {
        on_file(verb, &path).exits(2).says("the sm_100f image: its zstd data is corrupt");
    }
    on_file("objdump", folder.path()).exits(2).says("not a regular file");
}

#[test]
fn a_file_without_device_code_says_so() {
    let program = which::which("ls").unwrap();
    on_file("objdump", &program).ok().says("has no device code");
    for verb in ["objdump --runs-on 9.0", "objdump --sass", "report"] {
        on_file(verb, &program).exits(3).says("no device code");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = on_file("objdump --ptx", &zoo(&Cuda::standard()));
    assert_eq!(command.stdout(writer).stderr(Stdio::piped()).ok().stderr, "");
}

#[test]
#[ignore = "slow: downloads cuBLAS"]
fn a_vendor_library_is_listed_in_little_memory() {
    let prefix = conda_package("cublas", &["cuda-version=13.2", "libcublas"]);
    let library = prefix.join("lib/libcublasLt.so.13");
    let mut limited = cuda_tests::clean_command("sh");
    limited.args(["-c", "ulimit -d 100000 && exec \"$@\"", "sh"]).arg(cuda_tests::cargo_cuda_path());
    let images = limited.args(["objdump", "--message-format=json", "--file"]).arg(&library).ok().messages("image");
    let registered = images.iter().filter(|image| image["embedded"] == false).count();
    assert_eq!(
        registered,
        Cuda::standard().tool("cuobjdump").args(["-lelf", "-lptx"]).arg(&library).ok().stdout.lines().count()
    );
}
