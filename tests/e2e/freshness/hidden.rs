//! Changes that the files' times do not show.

use std::fs;

use cuda_tests::{Project, Run, Spec};

use super::{backdate, by_hand, copy_old, gives, source, with_cuda_build};
use crate::launcher::EMBEDS_PTX;

#[test]
fn a_header_a_new_source_and_the_script_arrive_with_old_times() {
    let project = with_cuda_build(Spec::new().archs("80").flag("-DADDED=1000"));
    project.cargo("build").ok();
    copy_old(&project.path("kernels/v.h"), "#define V ADDED + 2");
    gives(&project, "", 1002).says("Stale demo: ").says("kernels/v.h changed");

    // As `tar x` leaves them, with the folder's old time too.
    copy_old(&project.path("kernels/j.cu"), source());
    backdate(&project.path("kernels"));
    let ran = project.cargo_cuda("build --message-format=json").ok();
    assert_eq!(ran.messages("build")[0]["files"].as_array().unwrap().len(), 2);

    let script = fs::read_to_string(project.path("build.rs")).unwrap();
    copy_old(&project.path("build.rs"), script.replace("ADDED=1000", "ADDED=2000"));
    gives(&project, "", 2002).says("build.rs changed");
}

/// Copies the project to a second folder, in which each of `edits` replaces a text of a file. No file there has a new time.
pub(super) fn second_checkout(project: &Project, edits: &[(&str, &str, &str)]) -> std::path::PathBuf {
    let second = project.outside("second");
    project.command("cp").arg("-a").arg(&project.root).arg(&second).ok();
    for (file, from, to) in edits {
        copy_old(&second.join(file), fs::read_to_string(second.join(file)).unwrap().replace(from, to));
    }
    second
}

#[test]
fn two_checkouts_share_a_target_folder_under_plain_cargo_too() {
    let project = with_cuda_build(Spec::new());
    let project = project.with_prebuilt_script(&[Spec::new().dir("../kernels").flag("-DADDED=0").compile_ptx("k")]);
    fs::create_dir(project.path("app")).unwrap();
    ["Cargo.toml", "build.rs", "src"]
        .iter()
        .for_each(|it| fs::rename(project.path(it), project.path("app").join(it)).unwrap());
    let manifest = fs::read_to_string(project.path("app/Cargo.toml")).unwrap().replace("[workspace]", "");
    project.write("app/Cargo.toml", manifest).write("Cargo.toml", "[workspace]\nresolver = \"2\"\nmembers = [\"app\"]");
    project.write("kernels/k.cu", source().replace("= V", "= V + ADDED"));
    let second = second_checkout(&project, &[("kernels/v.h", "1001", "1002")]);
    for (folder, value) in [(&project.root, " 1001;"), (&second, " 1002;"), (&project.root, " 1001;")] {
        project.cargo("run").current_dir(folder).ok().says(value);
    }
    // Plain Cargo would keep the first checkout's `build.rs`, as it does any Rust.
    let script = second.join("app/build.rs");
    copy_old(&script, fs::read_to_string(&script).unwrap().replace("ADDED=0", "ADDED=1000"));
    project.cargo_cuda("run").current_dir(&second).ok().says(" 2002;");
    project.cargo_cuda("build --verify").ok().says("1 file the same");
    project.command(project.binary("demo")).ok().says(" 1001;");
}

#[test]
fn two_checkouts_share_a_target_folder_behind_the_launcher() {
    let project = by_hand(EMBEDS_PTX);
    let second = second_checkout(&project, &[("v.h", "1001", "1002")]);
    gives(&project, "", 1001);
    project.cargo_cuda("run").current_dir(&second).ok().says("another checkout").says(" 1002;");
    gives(&project, "", 1001);
}

#[test]
fn a_script_that_plain_cargo_compiled_in_another_checkout_is_compiled_again() {
    let project = by_hand(&EMBEDS_PTX.replace("-Iinclude", "-DN=1001"));
    let second = second_checkout(project.write("v.h", "#define V N"), &[("build.rs", "1001", "1002")]);
    // The script is compiled, and then finds no nvcc.
    project.cargo("check").current_dir(second).run().says("failed to run custom build command");
    gives(&project, "", 1001).says("another checkout");
    gives(&project, "", 1001).never_says("Stale");
}

#[test]
fn a_call_that_nvcc_runs_itself_notices_a_header_that_hides_another() {
    let project = by_hand(&EMBEDS_PTX.replace("-Iinclude", "-Ifirst -Iinclude --keep --keep-dir OUT"));
    project.write("k.cu", source().replace("\"v.h\"", "<deep/v.h>")).write("include/deep/v.h", "#define V 1001");
    gives(&project, "", 1001);
    gives(project.write("first/deep/v.h", "#define V 1002"), "", 1002).says("first appeared");
}

#[test]
fn an_options_file_counts_though_the_launcher_takes_it_apart() {
    let project = by_hand(&EMBEDS_PTX.replace("-Iinclude", "--options-file=flags"));
    gives(project.write("flags", "-O2 -DN=1001").write("v.h", "#define V N"), "", 1001);
    gives(project.write("flags", "-O2 -DN=1002"), "", 1002);
}
