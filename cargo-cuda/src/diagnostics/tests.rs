use proptest::prelude::*;

use super::*;

/// Each message and its notes, as `level path:line text`.
fn outline(text: &str) -> Vec<String> {
    let line = |it: &Diagnostic| {
        let place = it.location.as_ref().map(|at| format!(" {}:{}", at.path.display(), at.line)).unwrap_or_default();
        format!("{:?}{place} {}", it.level, it.message)
    };
    parse(text).0.iter().flat_map(|it| [line(it)].into_iter().chain(it.children.iter().map(line))).collect()
}

#[test]
fn ptxass_messages_fold_over_architectures() {
    let text = "ptxas ./k.compute_80.ptx, line 21; error   : Instruction 'wgmma.fence' not supported on .target 'sm_80'\n\
                ptxas fatal   : Ptx assembly aborted due to errors\n\
                ptxas ./k.compute_86.ptx, line 21; error   : Instruction 'wgmma.fence' not supported on .target 'sm_86'\n\
                ptxas info    : 0 bytes gmem\n\
                ptxas warning : Value of threads per SM for entry _Z1kPi is out of range. .minnctapersm will be ignored\n";
    let expected = [
        "Error Instruction 'wgmma.fence' not supported on .target 'sm_80'",
        "Note likewise for sm_86",
        "Warning Value of threads per SM for entry k is out of range. .minnctapersm will be ignored",
    ];
    assert_eq!((outline(text), parse(text).1), (expected.map(String::from).to_vec(), vec![]));
}

const GCC: &str = "In file included from a.cpp:1:
h.h: In instantiation of 'int f(T) [with T = int]':
a.cpp:2:19:   required from here
h.h:1:42: error: request for member 'y' in 'x', which is of non-class type 'int'
    1 | template <class T> int f(T x) { return x.y; }
      |                                        ~~^
h.h:2:5: note: declared here
";

#[test]
fn gccs_context_and_notes_go_with_their_message() {
    let expected = [
        "Error h.h:1 request for member 'y' in 'x', which is of non-class type 'int'",
        "Note in instantiation of 'int f(T) [with T = int]'",
        "Note a.cpp:2 required from here",
        "Note h.h:2 declared here",
    ];
    assert_eq!(outline(&GCC.repeat(2)), expected);
}

#[test]
fn an_excerpt_that_is_not_indented_is_no_message() {
    let clang = "a.cpp:1:9: error: use of undeclared identifier 'y'\nint x = y; // a.h:1: error: no\n        ^\n1 error generated.";
    assert_eq!(outline(clang), ["Error a.cpp:1 use of undeclared identifier 'y'"]);
}

#[test]
fn a_scripts_own_lines_are_kept_apart() {
    let own = ["error: could not compile k.cu", "thread 'main' panicked at build.rs:3:5:", "  help: add `.rdc(true)`"];
    let text = format!("{}\n{}\n  C:\\k.cu(3): error C2065: no\n    x\n    ^\n{}", own[0], own[1], own[2]);
    assert_eq!(
        (outline(&text), parse(&text).1),
        (vec!["Error C:\\k.cu:3 no".to_owned()], own.map(String::from).to_vec())
    );
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_text_and_source_render_without_control_characters(
        at in 0..GCC.len(), cut in 0..40usize, noise in "[ -~é核\t\n\u{1b}]{0,8}", source in "[ -~é核\t\u{1b}]{0,60}",
    ) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("h.h"), source).unwrap();
        let package = Package { workspace: folder.path().into(), folder: folder.path().into(), script: "build.rs".into() };
        for diagnostic in parse(&format!("{}{noise}{}", &GCC[..at], &GCC[GCC.len().min(at + cut)..])).0 {
            let located = package.locate(&diagnostic);
            let (styled, message) = (located.render(false), located.json(&package, String::new()));
            prop_assert!(styled.split('\u{1b}').skip(1).all(|rest| rest.starts_with('[')), "{styled:?}");
            prop_assert!(serde_json::from_value::<cargo_metadata::diagnostic::Diagnostic>(message).is_ok());
        }
    }
}
