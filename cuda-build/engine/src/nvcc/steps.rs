//! Which of nvcc's commands needs which, where they form a compilation whose every step is understood.

use cuda_build_formats::flags::{self, Known};
use cuda_build_toolkit::arch::Arch;

use super::dry_run::{Command, DryRun};

pub(crate) const MAKES_MODULE_ID: &str = "--gen_module_id_file";

/// Options of cudafe++ and cicc that name no file but those we know of. Only then can a result be cached by content.
const FRONT_END: Known = Known(
    "--c++03 --c++11 --c++14 --c++17 --c++20 --c++23 --allow_managed --context_limit= --debug_mode --device-c \
     --device-hidden-visibility --device-syntax-only --diag_error= --diag_suppress= --diag_warn= --display_error_number --extended-lambda \
     --frandom-seed= --gnu_version= --clang --clang_version= --host-stub-linkage-explicit --m64 --parse_templates \
     --pending_instantiations= --promote_warnings --relaxed_constexpr --simt-only --static-host-stub --unicode_source_kind= \
     --unsigned_chars --unsigned_wchar_t --arm_cl -w --orig_src_file_name= --orig_src_path_name= --include_file_name= \
     --gen_c_file_name= --gen_device_file_name= --stub_file_name= --gen_module_id_file --module_id_file_name= \
     --gen_div_approx_ftz --no-version-ident -O0 -O1 -O2 -O3 -arch= -extra-device-vectorization -fast-math -fmad= -ftz= -g \
     -generate-line-info -kernel-params-are-restrict -m64 -maxreg= -prec_div= -prec_sqrt= -tused -o= -olto=",
);

const PTXAS: Known = Known(
    "-arch= -m64 -v --verbose -o= -O= --opt-level= -g -w --compile-only --dont-merge-basicblocks --return-at-end --fmad= \
     --generate-line-info --warning-as-error -Werror -maxrregcount= --maxrregcount= --warn-on-spills -warn-spills \
     --warn-on-local-memory-usage -warn-lmem-usage --warn-on-double-precision-use -warn-double-usage -dlcm= \
     --def-load-cache= -dscm= --def-store-cache= --allow-expensive-optimizations= --register-usage-level=",
);

const FATBINARY: Known = Known(
    "--create= -64 --ident= --cmdline= --cicc-cmdline= --compress-mode= --compress= -compress= -compress-all --no-compress --image3= \
     --embedded-fatbin= --device-c -g -link",
);

const NVLINK: Known = Known(
    "-m64 --arch= --register-link-binaries= -L= -l= -cpu-arch= -report-arch -o= --host-ccbin= -v -g -dlto -Xnvvm= \
     --dump-callgraph --ignore-host-info --suppress-arch-warning --nvvmpath= -nvvmpath=",
);

/// The options of one of the toolkit's programs that name no file to read, besides the outputs of other commands.
pub(crate) fn known_options(command: &Command) -> Option<Known> {
    match command.name() {
        "cudafe++" | "cicc" => Some(FRONT_END),
        "ptxas" => Some(PTXAS),
        "fatbinary" => Some(FATBINARY),
        "nvlink" => Some(NVLINK),
        _ => None,
    }
}

/// Checks that every option of `command` is known, and that it reads just `inputs`.
fn check(command: &Command, inputs: &[&str]) -> Result<(), String> {
    let others = known_options(command).unwrap_or(Known("")).others(&command.arguments);
    match others.iter().find(|word| word.starts_with('-')) {
        Some(option) => Err(format!("the option `{option}` of {} is not understood", command.name())),
        None if others == inputs => Ok(()),
        None => Err(format!("the inputs of {} are not understood: {}", command.name(), others.join(" "))),
    }
}

/// The chain of one virtual architecture. Commands are given by their index in the dry run.
#[derive(Debug)]
pub(crate) struct Pass {
    pub(crate) arch: Arch,
    pub(crate) preprocess: usize,
    pub(crate) cicc: usize,
    pub(crate) ptxas: Vec<usize>,
}

/// nvcc's steps for one source.
#[derive(Debug, Default)]
pub(crate) struct Steps {
    /// The host pass: the preprocessor, then cudafe++.
    pub(crate) host_pass: Option<(usize, usize)>,
    pub(crate) passes: Vec<Pass>,
    /// These two need every pass, and run in this order.
    pub(crate) fatbinary: Option<usize>,
    pub(crate) host_compile: Option<usize>,
}

impl Steps {
    pub(crate) fn of(dry_run: &DryRun) -> Result<Self, String> {
        let (commands, mut steps, mut preprocessed) = (&dry_run.commands, Self::default(), None);
        for (at, command) in commands.iter().enumerate() {
            let strange = || format!("nvcc's step `{}` is not understood", command.name());
            let (is_open, has_passes) = (steps.fatbinary.is_none(), !steps.passes.is_empty());
            match (command.name(), preprocessed.take()) {
                (_, None) if command.is_preprocessor() && is_open => preprocessed = Some(at),
                ("cudafe++", Some(input)) if steps.host_pass.is_none() && command.has("--gen_c_file_name") => {
                    check(command, &[commands[input].output()])?;
                    steps.host_pass = Some((input, at));
                }
                ("cicc", Some(preprocess)) if command.has("-o") && command.has("--module_id_file_name") => {
                    check(command, &[commands[preprocess].output()])?;
                    let arch = command.value("-arch").and_then(|arch| arch.parse().ok()).ok_or_else(strange)?;
                    steps.passes.push(Pass { arch, preprocess, cicc: at, ptxas: Vec::new() });
                }
                ("ptxas", None) if is_open && !flags::values(&command.arguments, &["-arch"]).is_empty() => {
                    let pass = steps.passes.iter_mut().find(|pass| command.has(commands[pass.cicc].output()));
                    let pass = pass.ok_or_else(strange)?;
                    check(command, &[commands[pass.cicc].output()])?;
                    pass.ptxas.push(at);
                }
                ("fatbinary", None) if is_open && has_passes => {
                    check(command, &[])?;
                    steps.fatbinary = Some(at);
                }
                (_, None) if command.is_host_compiler() && !is_open && steps.host_compile.is_none() => {
                    steps.host_compile = Some(at);
                }
                _ => return Err(strange()),
            }
        }
        let makers = commands.iter().filter(|command| command.has(MAKES_MODULE_ID)).count();
        let host_makes_it = steps.host_pass.is_none_or(|(_, cudafe)| commands[cudafe].has(MAKES_MODULE_ID));
        if steps.passes.is_empty() || preprocessed.is_some() || makers != 1 || !host_makes_it {
            return Err("the order of nvcc's steps is not understood".to_owned());
        }
        Ok(steps)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// From CUDA 13.2, shortened.
    const DRY_RUN: &str = r#"#$ CICC_PATH=/cuda/nvvm/bin
#$ "/usr/bin"/c++ -D__CUDA_ARCH__=800 -E -x c++ -include "cuda_runtime.h" -m64 "/p/a.cu" -o "./a.cpp1.ii"
#$ "$CICC_PATH/cicc" --c++17 -arch compute_80 -ftz=0 --gen_module_id_file --module_id_file_name "./a.module_id"  "./a.cpp1.ii" -o "./a.ptx"
#$ ptxas -arch=sm_80 -m64 -v  --generate-line-info "./a.ptx"  -o "./a.cubin"
#$ fatbinary --create="output.fatbin" -64 "--image3=kind=elf,sm=80,file=./a.cubin"
"#;

    fn parse(text: &str) -> Result<(Steps, Vec<Command>), String> {
        let dry_run = DryRun::parse(text)?;
        Ok((Steps::of(&dry_run)?, dry_run.commands))
    }

    #[test]
    fn anything_new_is_refused_by_name() {
        let (steps, commands) = parse(DRY_RUN).unwrap();
        assert_eq!(commands[steps.passes[0].cicc].program, "/cuda/nvvm/bin/cicc");
        for (old, new, reason) in [
            ("-ftz=0", "--read-profile=x", "`--read-profile=x` of cicc"),
            ("-m64 -v", "-m64 extra.ptx", "the inputs of ptxas"),
            ("#$ fatbinary", "#$ tileiras a\n#$ fatbinary", "`tileiras`"),
            ("\"./a.cubin\"\n", "\"./a.cubin\" > log\n", "is not understood"),
            ("--gen_module_id_file", "", "the order"),
        ] {
            let error = parse(&DRY_RUN.replace(old, new)).unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn what_is_accepted_is_a_whole_chain(at in 0..DRY_RUN.len(), cut in 0..30usize, noise in "[ -~\n]{0,6}") {
            let text = format!("{}{noise}{}", &DRY_RUN[..at], &DRY_RUN[DRY_RUN.len().min(at + cut)..]);
            let (steps, commands) = parse(&text).unwrap_or_default();
            for pass in &steps.passes {
                prop_assert!(commands[pass.cicc].has(commands[pass.preprocess].output()));
                prop_assert!(pass.ptxas.iter().all(|&at| commands[at].has(commands[pass.cicc].output())));
            }
        }
    }
}
