//! The environment variables that can change an output. A test holds these lists against what the tools ask for.

use cuda_build_toolkit::{Env, Error, HOST_VARIABLES, Result};

/// Read by nvcc itself. Their effect shows in the commands that it runs.
const OF_NVCC: &str = "NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS NVCC_CCBIN compiler-bindir INCLUDES SYSTEM_INCLUDES \
                       LIBRARIES CUDAFE_FLAGS NVVM_FLAGS PTXAS_FLAGS OCG_FLAGS NVLINK_FLAGS NVASM_FLAGS \
                       NVDISASM_FLAGS LLVMC_FLAGS LLVMDIS_FLAGS CICC_PATH NVVMIR_LIBRARY_DIR";

/// Read by cudafe++, cicc, ptxas or nvlink.
const OF_STEPS: &str = "EDG_BASE EDG_MODULES_PATH USR_INCLUDE LLVM_OVERRIDE_PRODUCER NVVMCCWIZ NVVM_IR_VER_CHK \
                        NV_NVVM_VERSION LIBNVVM_NVVM_VERSION CAN_FINALIZE_DEBUG";

/// With `on`, a large source is compiled as groups of kernels.
pub const SPLIT: &str = "CUDA_BUILD_SPLIT";

/// `matrix` and `bundle` set it, to have device code compressed for size where every driver of the release reads that.
pub const SHIPPED: &str = "CARGO_CUDA_SHIPPED";

/// Read by gcc or clang, besides those that decide which compiler is found.
const OF_HOST: &str = "LIBRARY_PATH LPATH GCC_ROOT G++_ROOT BINUTILS_ROOT GCC_COMPARE_DEBUG CCC_OVERRIDE_OPTIONS";

/// Those that are part of every request's key. `nvcc.profile` and wrapper scripts may add more, as [`Query`]s.
///
/// [`Query`]: crate::Query
pub fn all() -> Vec<&'static str> {
    let mut names = HOST_VARIABLES.to_vec();
    for list in [OF_NVCC, OF_STEPS, OF_HOST, SPLIT] {
        names.extend(list.split_whitespace());
    }
    names
}

pub(crate) fn of_steps() -> Vec<&'static str> {
    OF_STEPS.split_whitespace().collect()
}

pub(crate) fn splits_kernels(env: &Env) -> Result<bool> {
    Ok(switch(env, SPLIT)? == Some(true))
}

/// Whether a variable is `on` or `off`; `None` if it is not set.
pub fn switch(env: &Env, name: &str) -> Result<Option<bool>> {
    match env.unwatched(name).map(|value| value.to_string_lossy().trim().to_lowercase()).as_deref() {
        None => Ok(None),
        Some(value @ ("on" | "off")) => Ok(Some(value == "on")),
        Some(other) => Err(Error::setting(format!("{name}={other} is not known")).help("give `on` or `off`")),
    }
}

/// Each with its value. To a compiler an empty variable is not an unset one.
pub(crate) fn values(env: &Env, names: &[&str]) -> Vec<u8> {
    let mut text = Vec::new();
    for name in names {
        if let Some(value) = env.all().get(*name) {
            text.extend([name.as_bytes(), b"=", value.as_encoded_bytes(), b"\0"].concat());
        }
    }
    text
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The names after `$`, `${` or `$(` in a shell script or in `nvcc.profile`.
pub(crate) fn expanded_in(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for rest in text.split('$').skip(1) {
        let name = rest.trim_start_matches(['{', '(']).split(|c| !is_name_part(c)).next().unwrap_or_default();
        if name.starts_with(|c: char| !c.is_ascii_digit()) {
            names.push(name);
        }
    }
    names
}

/// The variables that `nvcc.profile` expands or assigns, since `+=` starts from the environment's value.
///
/// The two search paths are left out: the programs that are found on `PATH` are inputs themselves, and callers
/// put their own folders on `LD_LIBRARY_PATH`.
pub(crate) fn of_profile(text: &str) -> Vec<&str> {
    let mut names = expanded_in(text);
    names.extend(text.lines().filter_map(|line| line.trim_start().split(|c| !is_name_part(c)).next()));
    names.retain(|name| !["", "PATH", "LD_LIBRARY_PATH"].contains(name));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_and_profiles_name_their_variables() {
        assert_eq!(expanded_in(r#"exec g++ $EXTRA "${MODE:-x}" "$@" $1"#), ["EXTRA", "MODE"]);
        assert_eq!(of_profile("PATH += $(TOP)/bin:\n\n# note\nMY_FLAGS +=\n"), ["TOP", "MY_FLAGS"]);
    }
}
