//! Reading `nvcc --dryrun`. Its lines are no public interface, so anything unfamiliar is a reason not to use them.

use std::collections::BTreeMap;
use std::path::Path;

use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::flags::{self, Known};
use cuda_build_toolkit::shell;

/// nvcc options whose whole effect is in the lines that a dry run prints.
const NVCC: Known = Known(
    "-D= -U= -I= -O= -std= --std= -isystem= -include= --define-macro= --undefine-macro= --include-path= --system-include= \
     --pre-include= --optimize= -ccbin= --compiler-bindir= -Xcompiler= --compiler-options= -Xptxas= --ptxas-options= \
     -Xfatbin= -Xnvlink= --nvlink-options= -Xcudafe= -L= -l= -m64 -g --debug -G --device-debug -dopt= --dopt= -lineinfo \
     --generate-line-info -w --disable-warnings -Werror= --Werror= -Wreorder --Wreorder -Wno-deprecated-declarations \
     --Wno-deprecated-declarations -Wno-deprecated-gpu-targets --Wno-deprecated-gpu-targets -diag-suppress= --diag-suppress= \
     -diag-error= --diag-error= -diag-warn= --diag-warn= --expt-relaxed-constexpr -expt-relaxed-constexpr --extended-lambda \
     -extended-lambda --expt-extended-lambda -expt-extended-lambda --use_fast_math -use_fast_math --ftz= -ftz= --fmad= -fmad= \
     --prec-div= -prec-div= --prec-sqrt= -prec-sqrt= -maxrregcount= --maxrregcount= --default-stream= -default-stream= \
     --restrict -restrict --extra-device-vectorization -extra-device-vectorization -allow-unsupported-compiler \
     --allow-unsupported-compiler -ftemplate-depth= --ftemplate-depth= -ftemplate-backtrace-limit= \
     --ftemplate-backtrace-limit= -noeh --no-exceptions -res-usage --resource-usage --compress-mode= -compress-mode= \
     --no-compress -no-compress -static-global-template-stub= --static-global-template-stub= \
     -device-entity-has-hidden-visibility= --device-entity-has-hidden-visibility=",
);

/// Options of cudafe++ and cicc that name no file but those we know of. Only then can a result be cached by content.
const FRONT_END: Known = Known(
    "--c++03 --c++11 --c++14 --c++17 --c++20 --c++23 --allow_managed --context_limit= --debug_mode --device-c \
     --device-hidden-visibility --diag_error= --diag_suppress= --diag_warn= --display_error_number --extended-lambda \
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Step {
    pub(super) program: String,
    pub(super) arguments: Vec<String>,
}

impl Step {
    pub(super) fn has(&self, option: &str) -> bool {
        self.arguments.iter().any(|argument| argument == option)
    }

    /// The argument after `option`.
    pub(super) fn value(&self, option: &str) -> Option<&str> {
        self.arguments.windows(2).rfind(|pair| pair[0] == option).map(|pair| pair[1].as_str())
    }

    /// Replaces the argument after `option`.
    pub(super) fn set(&mut self, option: &str, value: String) {
        if let Some(place) = self.arguments.iter_mut().skip_while(|argument| *argument != option).nth(1) {
            *place = value;
        }
    }

    pub(super) fn output(&self) -> &str {
        self.value("-o").unwrap_or_default()
    }

    fn name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    /// Checks that every option is known, and that the only input is the output of `previous`.
    fn follows(self, previous: &Self, known: &Known) -> Result<Self, String> {
        match known.operands(&self.arguments) {
            Ok(inputs) if inputs == [previous.output()] => Ok(self),
            Ok(inputs) => Err(format!("the inputs of {} are not understood: {}", self.name(), inputs.join(" "))),
            Err(option) => Err(format!("the option `{option}` of {} is not understood", self.name())),
        }
    }
}

/// The chain of one virtual architecture.
#[derive(Debug)]
pub(super) struct Pass {
    pub(super) arch: Arch,
    pub(super) preprocess: Step,
    pub(super) cicc: Step,
    pub(super) assemble: Vec<Step>,
}

/// nvcc's steps for one source.
#[derive(Debug, Default)]
pub(in crate::run) struct Recipe {
    pub(super) variables: BTreeMap<String, String>,
    /// nvcc's own warnings.
    pub(super) log: String,
    /// The host pass: preprocessing, then cudafe++.
    pub(super) host: Option<(Step, Step)>,
    pub(super) passes: Vec<Pass>,
    /// These two need every pass, and run in this order.
    pub(super) fatbinary: Option<Step>,
    pub(super) host_compile: Option<Step>,
}

pub(super) const MAKES_MODULE_ID: &str = "--gen_module_id_file";

pub(super) fn check_flags(raw_flags: &[String]) -> Result<(), String> {
    match NVCC.operands(raw_flags).map(|operands| operands.first().copied()) {
        Ok(None) => Ok(()),
        Ok(Some(flag)) | Err(flag) => Err(format!("the flag `{flag}` is not understood")),
    }
}

impl Recipe {
    pub(super) fn parse(text: &str, host_compiler: &Path) -> Result<Self, String> {
        let mut recipe = Self::default();
        let mut preprocessed = None;
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let strange = || format!("a line of `nvcc --dryrun` is not understood: {line:.200}");
            if line.starts_with("nvcc warning") {
                recipe.log.extend([line, "\n"]);
                continue;
            }
            let command = line.strip_prefix("#$ ").ok_or_else(strange)?;
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if let Some((name, value)) = command.split_once('=').filter(|(name, _)| is_name(name)) {
                // A setting between steps would hold only for those after it.
                if preprocessed.is_some() || recipe.host.is_some() || !recipe.passes.is_empty() {
                    return Err(strange());
                }
                recipe.variables.insert(name.to_owned(), value.to_owned());
                continue;
            }
            let words = shell::split(command, &|name| recipe.variables.get(name).cloned()).ok_or_else(strange)?;
            let (program, arguments) = words.split_first().ok_or_else(strange)?;
            let step = Step { program: program.clone(), arguments: arguments.to_vec() };
            let is_host = host_compiler.file_name().is_some_and(|name| name == step.name());
            let is_open = recipe.fatbinary.is_none();
            match (step.name(), preprocessed.take(), recipe.passes.last()) {
                (_, None, _) if is_host && is_open && step.has("-E") && step.has("-o") => preprocessed = Some(step),
                ("cudafe++", Some(input), _) if recipe.host.is_none() && step.has("--gen_c_file_name") => {
                    let front = step.follows(&input, &FRONT_END)?;
                    recipe.host = Some((input, front));
                }
                ("cicc", Some(preprocess), _) if step.has("-o") && step.has("--module_id_file_name") => {
                    let arch = step.value("-arch").and_then(|arch| arch.parse().ok()).ok_or_else(strange)?;
                    let cicc = step.follows(&preprocess, &FRONT_END)?;
                    recipe.passes.push(Pass { arch, preprocess, cicc, assemble: Vec::new() });
                }
                ("ptxas", None, _) if is_open && !flags::values(&step.arguments, &["-arch"]).is_empty() => {
                    let pass =
                        recipe.passes.iter_mut().find(|pass| step.has(pass.cicc.output())).ok_or_else(strange)?;
                    pass.assemble.push(step.follows(&pass.cicc, &PTXAS)?);
                }
                ("fatbinary", None, Some(_)) if is_open => recipe.fatbinary = Some(step),
                (_, None, Some(_)) if is_host && !is_open && recipe.host_compile.is_none() && step.has("-c") => {
                    recipe.host_compile = Some(step)
                }
                _ => return Err(strange()),
            }
        }
        let fronts = recipe.host.iter().map(|(_, front)| front).chain(recipe.passes.iter().map(|pass| &pass.cicc));
        let makers = fronts.filter(|step| step.has(MAKES_MODULE_ID)).count();
        let host_makes_it = recipe.host.as_ref().is_none_or(|(_, front)| front.has(MAKES_MODULE_ID));
        if recipe.passes.is_empty() || preprocessed.is_some() || makers != 1 || !host_makes_it {
            return Err("the order of nvcc's steps is not understood".to_owned());
        }
        Ok(recipe)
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

    fn parse(text: &str) -> Result<Recipe, String> {
        Recipe::parse(text, Path::new("/usr/bin/c++"))
    }

    #[test]
    fn anything_new_is_refused_by_name() {
        assert_eq!(parse(DRY_RUN).unwrap().passes[0].cicc.program, "/cuda/nvvm/bin/cicc");
        for (old, new, reason) in [
            ("-ftz=0", "--read-profile=x", "`--read-profile=x` of cicc"),
            ("-m64 -v", "-m64 extra.ptx", "the inputs of ptxas"),
            ("#$ fatbinary", "#$ tileiras a\n#$ fatbinary", "#$ tileiras a"),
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
            for pass in parse(&text).iter().flat_map(|recipe| &recipe.passes) {
                prop_assert!(pass.cicc.has(pass.preprocess.output()));
                prop_assert!(pass.assemble.iter().all(|step| step.has(pass.cicc.output())));
            }
        }
    }
}
