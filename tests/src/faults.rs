//! The faults that are planted in `example-workspace/faults`, and what must be said of each.

use std::path::Path;

use serde_json::Value;

/// One planted fault.
pub struct Planted {
    /// What the `faults` program calls it.
    pub name: &'static str,
    /// The tool that finds it.
    pub tool: &'static str,
    message: &'static str,
    kernel: Option<&'static str>,
    hint: &'static str,
}

const fn planted(
    name: &'static str,
    tool: &'static str,
    message: &'static str,
    kernel: &'static str,
    hint: &'static str,
) -> Planted {
    Planted { name, tool, message, kernel: if kernel.is_empty() { None } else { Some(kernel) }, hint }
}

/// All seven.
#[rustfmt::skip]
pub const PLANTED: [Planted; 7] = [
    planted("global-out-of-bounds", "memcheck", "out-of-bounds write of 4 bytes in global memory", "doubled_unguarded", "if (i < n)"),
    planted("shared-out-of-bounds", "memcheck", "out-of-bounds write of 4 bytes in shared memory", "reverse", "too little dynamic shared memory"),
    planted("misaligned", "memcheck", "misaligned read of 8 bytes in global memory", "pair_sums_misaligned", "cast to a wider type"),
    planted("leak", "memcheck", "leak of 4,000 bytes of device memory in 1 allocation", "", "--allow-leaks"),
    planted("race", "racecheck", "race between a write and a read in shared memory", "reverse_unsynchronised", "__syncthreads()"),
    planted("uninitialised", "initcheck", "uninitialised read of 4 bytes in global memory", "accumulate", "holds no zeros"),
    planted("barrier", "synccheck", "bad barrier: invalid arguments", "half_warp_bad_mask", "mask"),
];

/// The file and the number of each line of `faults/<file>` that holds `text`. `workspace` holds `faults`.
pub fn lines_with(workspace: &Path, file: &str, text: &str) -> Vec<(String, u64)> {
    let file = format!("faults/{file}");
    let source = std::fs::read_to_string(workspace.join(&file)).unwrap();
    (1..)
        .zip(source.lines())
        .filter(|(_, line)| line.contains(text))
        .map(|(number, _)| (file.clone(), number))
        .collect()
}

/// The `file` and `line` of a JSON message. A bundle that runs beside its checkout finds the sources there.
pub fn place(message: &Value) -> (String, u64) {
    let file = Path::new(message["file"].as_str().unwrap_or_default());
    let file = file.strip_prefix(crate::repository().join("example-workspace")).unwrap_or(file);
    (file.display().to_string(), message["line"].as_u64().unwrap_or(0))
}

impl Planted {
    /// Checks that `findings` are this fault alone, at its line, and with the Rust line that led to it.
    /// `loader` is `linked` or `embedded`.
    #[track_caller]
    pub fn check(&self, findings: &[Value], loader: &str, workspace: &Path) {
        let [finding] = findings else { panic!("{} {loader}: not one finding: {findings:#?}", self.name) };
        let shown = finding["rendered"].as_str().unwrap();
        let said = (finding["tool"].as_str(), finding["message"].as_str(), finding["kernel"].as_str());
        assert_eq!(said, (Some(self.tool), Some(self.message), self.kernel), "{shown}");
        assert!(shown.contains(self.hint), "{shown}");

        let mark = format!("// planted: {}", self.name);
        let places = |list: &str| finding[list].as_array().unwrap().iter().map(place).collect::<Vec<_>>();
        let (trait_method, call) = match (self.kernel, loader) {
            (Some(_), "linked") => ("launch", "check(unsafe {"),
            (Some(_), _) => ("launch", "result::launch_kernel("),
            (None, "linked") => ("alloc", "check(unsafe {"),
            (None, _) => ("alloc", "result::malloc_sync("),
        };
        if self.kernel.is_some() {
            let marked = lines_with(workspace, "cuda/kernels.cu", &mark);
            assert_eq!(place(finding), marked[0], "{shown}");
            assert_eq!(places("spans")[..marked.len()], marked, "{shown}");
            assert_eq!(shown.matches(&mark).count(), marked.len(), "{shown}");
        } else {
            assert_eq!(places("host_stack")[1], lines_with(workspace, "src/cases.rs", &mark)[0], "{shown}");
        }

        let kind = if loader == "linked" { "Linked" } else { "Embedded" };
        let function = format!("<faults::{loader}::{kind} as faults::Gpu>::{trait_method}");
        assert_eq!(finding["caller"]["function"], function, "{shown}");
        let lines = |text: &str| lines_with(workspace, &format!("src/{loader}.rs"), text);
        let method = &lines(&format!("fn {trait_method}("))[0];
        assert_eq!(Some(&place(&finding["caller"])), lines(call).iter().find(|line| *line > method), "{shown}");
        for frame in finding["host_stack"].as_array().unwrap() {
            let is_stub = frame["function"].as_str() == self.kernel;
            assert!(place(frame).0.starts_with("faults/") && !is_stub, "a runtime frame is left: {frame}");
        }
    }
}
