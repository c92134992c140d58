//! Picks out of a stack the frames that the user wrote.

use super::pools::is_pools;
use crate::source::location::is_toolkits;
use crate::verbs::sanitize::sanitizer::Frame;

const RUST_RUNTIME: [&str; 6] = ["std", "core", "alloc", "test", "__rustc", "proc_macro"];
const CUDA_BINDINGS: [&str; 7] =
    ["cudarc", "cust", "cust_raw", "rustacuda", "cuda_sys", "cuda_driver_sys", "cuda_runtime_sys"];
/// The module in which cuda-build's bindings launch kernels. It is generated, though it is part of the user's crate.
const GENERATED_LAUNCH: &str = "::cuda_bindings_cudarc::";

/// The names of the workspace's crates. Empty where there is no workspace to ask.
#[derive(Clone, Debug, Default)]
pub struct OwnCrates(pub Vec<String>);

/// A host function on the way to the launch, allocation or call, demangled.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub frame: Frame,
    pub is_rust: bool,
}

impl OwnCrates {
    /// Innermost first, without the frames of CUDA, of Rust's runtime and of dependencies.
    pub(super) fn callers(&self, stack: &[Frame]) -> Vec<Caller> {
        let mut frames: Vec<Caller> = stack.iter().map(demangle).collect();
        // The C library and the `main` that rustc generates lie outside the last Rust frame.
        frames.truncate(frames.iter().rposition(|f| f.is_rust).map_or(frames.len(), |last| last + 1));
        frames.retain(|frame| !is_runtime(frame));
        if frames.iter().any(|frame| frame.is_rust && self.is_own(&frame.frame)) {
            frames.retain(|frame| !frame.is_rust || self.is_own(&frame.frame));
        } else if !self.0.is_empty() {
            // A dependency's relative path would be mistaken for a file of the workspace.
            for Caller { frame, .. } in frames.iter_mut().filter(|frame| frame.is_rust) {
                frame.location.take_if(|location| location.path.is_relative());
            }
        }
        frames
    }

    /// Whether a pool that the user did not write made this allocation. It may keep its blocks until the end.
    pub(super) fn is_dependencys_pool(&self, stack: &[Frame]) -> bool {
        let is_foreign = |caller: &Caller| self.0.is_empty() || !self.is_own(&caller.frame);
        stack.iter().map(demangle).take_while(is_foreign).any(|caller| is_pools(&caller.frame.function))
    }

    fn is_own(&self, frame: &Frame) -> bool {
        if self.0.is_empty() {
            !path_has(frame, &["/registry/src/", "/git/checkouts/"])
        } else {
            crates(&frame.function).any(|name| self.0.iter().any(|own| own == name))
        }
    }
}

/// The crate of a path, or those of the type and the trait in `<Type as Trait>::method`.
fn crates(function: &str) -> impl Iterator<Item = &str> {
    let parts = function.splitn(if function.starts_with('<') { 2 } else { 1 }, " as ");
    parts.filter_map(|part| part.split_once("::")?.0.rsplit(['<', '&', ' ', '[', '(']).next())
}

fn is_runtime(Caller { frame, is_rust }: &Caller) -> bool {
    let name = frame.function.as_str();
    if *is_rust {
        let in_library = frame.location.as_ref().is_some_and(|at| at.path.starts_with("/rustc"));
        return in_library
            || name.contains(GENERATED_LAUNCH)
            || path_has(frame, &["/rustlib/src/rust/"])
            || crates(name).all(|name| RUST_RUNTIME.contains(&name) || CUDA_BINDINGS.contains(&name));
    }
    let is_api = |prefix| name.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase));
    let generated = ["libcudart_", "cudart::", "__cuda", "__device_stub_", "__wrapper__device_stub_", "__libc_"];
    matches!(name, "" | "_start" | "start_thread" | "clone" | "clone3")
        || generated.iter().any(|prefix| name.starts_with(prefix))
        || (frame.location.is_none() && (is_api("cu") || is_api("cuda")))
        || in_toolkit(frame)
}

fn demangle(frame: &Frame) -> Caller {
    let rust = rust_name(&frame.function);
    let is_rust = rust.is_some();
    let function = rust.unwrap_or_else(|| plain_name(&frame.function).to_owned());
    Caller { frame: Frame { function, location: frame.location.clone() }, is_rust }
}

/// The tool takes Rust's older mangling for C++, and leaves `a::_$LT$b$GT$::h0123456789abcdef`.
fn rust_name(name: &str) -> Option<String> {
    let hash = name.rsplit_once("::h").map(|(_, hash)| hash);
    let symbol = match hash {
        Some(hash) if hash.len() == 16 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
            let parts: String = name.split("::").map(|part| format!("{}{part}", part.len())).collect();
            format!("_ZN{parts}E")
        }
        _ if name.starts_with("_R") || (name.starts_with("_ZN") && name.contains("17h")) => name.to_owned(),
        _ => return None,
    };
    Some(format!("{:#}", rustc_demangle::try_demangle(&symbol).ok()?))
}

/// The index of the device frame to point at: the innermost with a line outside CUDA's headers.
pub(super) fn fault_frame(device: &[Frame]) -> Option<usize> {
    let located = |frame: &Frame| frame.location.is_some();
    let own = device.iter().position(|frame| located(frame) && !in_toolkit(frame));
    own.or_else(|| device.iter().position(located))
}

fn in_toolkit(frame: &Frame) -> bool {
    frame.location.as_ref().is_some_and(|at| is_toolkits(&at.path))
}

fn path_has(frame: &Frame, marks: &[&str]) -> bool {
    frame
        .location
        .as_ref()
        .and_then(|at| at.path.to_str())
        .is_some_and(|path| marks.iter().any(|mark| path.contains(mark)))
}

/// A C++ function's name without its parameters, and without a return type of `void`.
pub(super) fn plain_name(function: &str) -> &str {
    let name = without_last_group(function, '(', ')');
    name.strip_prefix("void ").unwrap_or(name)
}

/// The bare name, as the XML report has it: no namespace and no template arguments either.
pub(super) fn bare_name(function: &str) -> &str {
    let name = without_last_group(plain_name(function), '<', '>');
    name.rsplit([':', ' ']).next().unwrap_or(name)
}

fn without_last_group(text: &str, open: char, close: char) -> &str {
    let mut depth = 0;
    let start = text.ends_with(close).then(|| {
        text.rfind(|c| {
            depth += i64::from(c == close) - i64::from(c == open);
            depth == 0
        })
    });
    start.flatten().map_or(text, |start| &text[..start])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::location::Location;

    fn callers(own: &[&str], stack: &[(&str, &str)]) -> Vec<(String, bool)> {
        let frame = |&(function, path): &(&str, &str)| Frame {
            function: function.into(),
            location: Some(Location { path: path.into(), line: 1 }),
        };
        let own = OwnCrates(own.iter().map(|&name| name.into()).collect());
        let callers = own.callers(&stack.iter().map(frame).collect::<Vec<_>>());
        callers.into_iter().map(|caller| (caller.frame.function, caller.frame.location.is_some())).collect()
    }

    #[test]
    fn a_dependency_is_never_shown_as_the_users_source() {
        let dependency = ("tensor::matmul::h0123456789abcdef", "src/lib.rs");
        let own = ("_RNvCs1_3app5train", "src/lib.rs");
        assert_eq!(callers(&["app"], &[dependency, own]), [("app::train".into(), true)]);
        assert_eq!(callers(&["app"], &[dependency]), [("tensor::matmul".into(), false)]);
    }

    #[test]
    fn a_launch_through_bindings_is_placed_at_the_users_call() {
        let generated = ("app::k::cuda_bindings_cudarc::launch::h0123456789abcdef", "target/debug/build/out/k.rs");
        let own = ("app::saxpy::h0123456789abcdef", "src/main.rs");
        assert_eq!(callers(&["app"], &[generated, own]), [("app::saxpy".into(), true)]);
    }

    #[test]
    fn the_users_trait_on_a_foreign_type_is_the_users() {
        let frame = ("_$LT$cudarc..Stream$u20$as$u20$app..Run$GT$::go::h0123456789abcdef", "src/run.rs");
        assert_eq!(callers(&["app"], &[frame]), [("<cudarc::Stream as app::Run>::go".into(), true)]);
    }
}
