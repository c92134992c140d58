//! `CXX` and `CXXFLAGS`, as distributions and strict projects set them.

use std::os::unix::fs::symlink;

use cuda_tests::{Headers, Run, Spec, shell_script};

use super::{ONE, kernel, script, value};
use crate::library::read;

#[test]
fn the_arguments_in_cxx_reach_every_pass() {
    let script = script(Spec::new().dir("cuda").compile_ptx("k"), Headers::None, "N");
    let cache = shell_script(&script.outside("ccache"), "exec \"$@\"");
    for (cxx, stored) in [("g++ -DN=1002".to_owned(), 1002), (format!("{} g++ -DN=1003", cache.display()), 1003)] {
        assert!(read(&script.build(&[ONE[0], ("CXX", &cxx)]).files[0]).contains(&format!(", {stored};")), "{cxx}");
    }

    let sysroot = script.outside("sysroot");
    script.write("cuda/k.cu", "#include <n.h>\n".to_owned() + &kernel("k", "N"));
    for stored in [1004, 1005] {
        script.write(sysroot.join("usr/local/include/n.h"), format!("#define N {stored}"));
        let _ = symlink("/usr/include", sysroot.join("usr/include"));
        let cxx = format!("g++ --sysroot {}", sysroot.display());
        assert!(read(&script.build(&[ONE[0], ("CXX", &cxx)]).files[0]).contains(&format!(", {stored};")));
    }
}

#[test]
fn a_distributions_flags_give_a_program() {
    let script = script(Spec::new().dir("cuda").file("c.cpp").compile("k"), Headers::Few, "1");
    script.write("cuda/a.cu", kernel("a", "2") + "int b(), c();\nextern \"C\" int value() { return b() + c(); }");
    script.write("cuda/k.cu", kernel("k", "1") + "int b() { return 40; }").write("c.cpp", "int c() { return 2; }");
    let flags = "-O2 -g -pipe -flto=auto -ffat-lto-objects -flto -fno-plt -fexceptions -Wp,-D_FORTIFY_SOURCE=3 -Wformat \
                 -Werror=format-security -Wp,-D_GLIBCXX_ASSERTIONS -fstack-protector-strong -ffile-prefix-map=/build=.";
    assert_eq!(value(&script, &script.invoke().envs(ONE).env("CXXFLAGS", flags).ok()), "42");
}

fn only_the_users_warnings_show(headers: Headers, compiler: &str, flags: &str) {
    let script = script(Spec::new().dir("cuda").compile("k"), headers, "1").with_programs(&[compiler]);
    let build = |flags: &str| script.invoke().envs(ONE).envs([("CXX", compiler), ("CXXFLAGS", flags)]).ok();
    let clean = build(&format!("{flags} -Werror"));
    assert_eq!(clean.stdout.matches("cargo:warning=").count(), 2, "only the report:\n{}", clean.stdout);

    script.write("cuda/k.cu", kernel("k", "1") + "struct Tail { int one, none[0]; };\n");
    let warned = build(flags);
    warned.says("k.cu:2:").says("zero");
    assert_eq!(warned.stdout.matches(": warning").count(), 1, "{}", warned.stdout);
}

#[test]
fn pedantic_shows_only_the_users_warnings() {
    only_the_users_warnings_show(Headers::Few, "g++", "-Wpedantic");
    only_the_users_warnings_show(Headers::Few, "clang++", "-Wpedantic");
}

#[test]
#[ignore = "slow: every header, under both compilers"]
fn strict_flags_show_only_the_users_warnings() {
    let strict = "-Wall -Wextra -pedantic -Wold-style-cast -Wcast-qual -Wundef -Wshadow -Wconversion \
                  -Wzero-as-null-pointer-constant -Wredundant-decls -Wfloat-equal";
    only_the_users_warnings_show(Headers::All, "g++", strict);
    only_the_users_warnings_show(Headers::All, "clang++", strict);
}
