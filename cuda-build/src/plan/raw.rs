//! The user's raw flags: which must be refused, and which name paths.

use std::path::Path;

use cuda_build_formats::flags;
use cuda_build_formats::options::{self, Role};
use cuda_build_toolkit::{Env, Error, Result};

/// Options whose value is a folder of headers.
pub(crate) const SEARCH_OPTIONS: [&str; 6] =
    ["-I", "--include-path", "-isystem", "--system-include", "-iquote", "-idirafter"];
/// Options whose value is a file.
const FILE_OPTIONS: [&str; 5] = ["-include", "--pre-include", "-optf", "--options-file", "-imacros"];

/// Architectures in nvcc's own variables are meant for crates that call nvcc themselves. Gives each such variable
/// without them, and the flags that it lost.
pub(crate) fn variables_without_archs(env: &Env) -> Vec<(&'static str, String, Vec<String>)> {
    let mut variables = Vec::new();
    for name in ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"] {
        let text = env.text(name).unwrap_or_default();
        let (left, taken) = options::take_from_variable(&text, &|argument| argument.role == Role::Arch);
        let mut lost = Vec::new();
        for argument in taken {
            lost.extend(argument.words);
        }
        if !lost.is_empty() {
            variables.push((name, left, lost));
        }
    }
    variables
}

/// The flags that are for nvcc itself: without those that the flag before hands to another tool.
pub(super) fn nvccs_own(flags: &[String]) -> Vec<String> {
    let forwards = |flag: &String| (flag.starts_with("-X") || flag.ends_with("-options")) && !flag.contains('=');
    flags
        .iter()
        .enumerate()
        .filter(|(at, _)| *at == 0 || !forwards(&flags[at - 1]))
        .map(|(_, flag)| flag.clone())
        .collect()
}

/// A library that only a flag names would be linked without being hashed or watched.
pub(super) fn refuse_libraries(flags: &[String]) -> Result<()> {
    options::parse(flags).iter().find(|argument| argument.name == "--library").map_or(Ok(()), |argument| {
        let flag = &argument.words[0];
        Err(Error::setting(format!(
            "the nvcc flag `{flag}` would add a library that is not tracked to the device link"
        ))
        .help("use device_library(…) for device code, or link(…) for a library of the toolkit"))
    })
}

/// Refuses the options that would change which images or files come out.
pub(super) fn refuse_managed(flags: &[String]) -> Result<()> {
    for flag in &nvccs_own(flags) {
        // A user may have written an option and its value as one flag.
        let Some(option) =
            options::parse(&[flag.split(' ').next().unwrap_or(flag).to_owned(), String::new()]).into_iter().next()
        else {
            continue;
        };
        let help = match (option.role, option.name) {
            (Role::Arch, _) => "use archs(…) in build.rs, or CUDA_ARCHS",
            (_, "--relocatable-device-code" | "--device-c" | "--device-link") => "use rdc(true)",
            (_, "--dlink-time-opt" | "--lto") => "use lto(true)",
            (Role::Depfile, _) | (_, "--generate-dependencies" | "--generate-nonsystem-dependencies") => {
                "remove it: headers are tracked already"
            }
            (Role::Phase | Role::Link | Role::Output, _) | (_, "--preprocess") => {
                "choose the output with compile, compile_ptx or compile_fatbin"
            }
            _ => continue,
        };
        return Err(Error::setting(format!("the nvcc flag `{flag}` would change what cuda-build makes"))
            .note("it is in flag(…), NVCC_PREPEND_FLAGS or NVCC_APPEND_FLAGS")
            .help(help));
    }
    Ok(())
}

/// Makes relative paths absolute, so that messages and line tables name files in full, and crates share their work.
///
/// `is_file` tells a file of the package from a name that is meant for the search path, as in `-include cstdio`.
pub(super) fn anchored(flags: &[String], package: &Path, is_file: &dyn Fn(&Path) -> bool) -> Vec<String> {
    let anchor = |option: &str, value: &str| {
        let path = package.join(value);
        let keep = value.contains([',', '"']) || (FILE_OPTIONS.contains(&option) && !is_file(&path));
        if keep { value.to_owned() } else { path.to_string_lossy().into_owned() }
    };
    let options = || SEARCH_OPTIONS.iter().chain(&FILE_OPTIONS).chain(&["-L", "--library-path"]);
    let one = |(at, flag): (usize, &String)| {
        if let Some(option) = options().find(|option| at > 0 && flags[at - 1] == **option) {
            return anchor(option, flag);
        }
        match options().find_map(|option| Some((option, flags::joined_value(flag, option)?))) {
            Some((option, value)) => format!("{}{}", &flag[..flag.len() - value.len()], anchor(option, value)),
            None => flag.clone(),
        }
    };
    flags.iter().enumerate().map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use cuda_build_formats::shell::quoted_words;

    #[test]
    fn relative_paths_start_at_the_package() {
        let flags = quoted_words("-Iinc -isystem sys -I/abs -include cstdio --pre-include=own.h -DX=y");
        let anchored = anchored(&flags, Path::new("/p"), &|path| path.ends_with("own.h"));
        assert_eq!(anchored.join(" "), "-I/p/inc -isystem /p/sys -I/abs -include cstdio --pre-include=/p/own.h -DX=y");
    }

    #[test]
    fn only_nvccs_own_options_are_refused() {
        assert_eq!(nvccs_own(&quoted_words("-Xptxas -O3 -G")), ["-Xptxas", "-G"]);
        assert!(
            refuse_libraries(&quoted_words("-lineinfo")).is_ok()
                && refuse_libraries(&quoted_words("-lsolver")).is_err()
        );
        assert!(refuse_managed(&quoted_words("-Xcompiler -MD -Xcompiler=-MT -O3")).is_ok());
        assert!(refuse_managed(&quoted_words("-Xptxas=-v -arch=sm_80")).unwrap_err().to_string().contains("archs(…)"));
    }
}
