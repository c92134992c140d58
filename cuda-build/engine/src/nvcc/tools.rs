//! The programs that nvcc runs, as one declared table. A program with a row here is a step, and is cached.

use cuda_build_formats::flags::Known;

use super::dry_run::Command;

keywords! {
    /// A program that the engine runs, in the order of nvcc's stages.
    pub enum Tool {
        /// The host compiler, as a preprocessor.
        Preprocess = "preprocess",
        /// cudafe++, which separates the host code.
        Cudafe = "cudafe",
        /// cicc's front end alone, for the messages and host stubs of code that has only moved, or is split.
        FrontEnd = "front-end",
        /// cicc, which makes PTX.
        Cicc = "cicc",
        /// ptxas, which makes machine code.
        Ptxas = "ptxas",
        /// nvlink, which joins the machine code of a split source.
        Nvlink = "nvlink",
        /// fatbinary, which packs the images.
        Fatbinary = "fatbinary",
        /// The host compiler, on what the other steps wrote.
        HostCompiler = "host-compiler",
        /// One whole nvcc call.
        Nvcc = "nvcc",
        /// One whole nvcc call, through a compiler launcher such as sccache.
        Wrapper = "wrapper",
        /// `nvcc -dlink`.
        DeviceLink = "device link",
    }
}

/// What one program's command line means. Its operands are files that earlier steps wrote.
pub(crate) struct Row {
    pub(crate) tool: Tool,
    /// Its file's name.
    program: &'static str,
    /// All options that it may be given, those below too, with `=` after one that takes a value.
    /// With any other, which might name a file to read, nvcc is called whole.
    pub(crate) options: Known,
    /// Those that name a file which it writes, and which is stored.
    pub(crate) outputs: &'static [&'static str],
    /// Those that name a file which it writes, and which nothing reads.
    pub(crate) leftovers: &'static [&'static str],
    /// Whether it reads line markers, and so must run where the preprocessor did.
    pub(crate) names_sources: bool,
    /// Its time, in percent of cicc's, for a source that has no history.
    pub(crate) percent: u64,
}

pub(crate) const MAKES_MODULE_ID: &str = "--gen_module_id_file";
/// The file of the name that makes a source's private symbols unique.
pub(crate) const MODULE_ID: &str = "--module_id_file_name";
pub(crate) const STUB: &str = "--stub_file_name";
pub(crate) const HOST_CODE: &str = "--gen_c_file_name";
pub(crate) const DEVICE_CODE: &str = "--gen_device_file_name";
pub(crate) const SYNTAX_ONLY: &str = "--device-syntax-only";

const ROWS: &[Row] = &[
    Row {
        tool: Tool::Cudafe,
        program: "cudafe++",
        options: FRONT_END,
        outputs: &[HOST_CODE, MODULE_ID],
        leftovers: &[],
        names_sources: true,
        percent: 25,
    },
    Row {
        tool: Tool::Cicc,
        program: "cicc",
        options: FRONT_END,
        outputs: &["-o", "-olto", STUB],
        leftovers: &[HOST_CODE, DEVICE_CODE],
        names_sources: true,
        percent: 100,
    },
    Row {
        tool: Tool::Ptxas,
        program: "ptxas",
        options: PTXAS,
        outputs: &["-o"],
        leftovers: &[],
        names_sources: false,
        percent: 100,
    },
    Row {
        tool: Tool::Fatbinary,
        program: "fatbinary",
        options: FATBINARY,
        outputs: &["--embedded-fatbin", "--create"],
        leftovers: &[],
        names_sources: false,
        percent: 0,
    },
];

/// Options of cudafe++ and cicc that name no file but those we know of. Only then can a result be cached by content.
const FRONT_END: Known = Known(
    "--c++03 --c++11 --c++14 --c++17 --c++20 --c++23 --allow_managed --context_limit= --debug_mode --device-c \
     --device-hidden-visibility --device-syntax-only --diag_error= --diag_suppress= --diag_warn= --display_error_number --extended-lambda \
     --frandom-seed= --gnu_version= --clang --clang_version= --host-stub-linkage-explicit --m64 --parse_templates \
     --pending_instantiations= --promote_warnings --relaxed_constexpr --simt-only --static-host-stub --unicode_source_kind= \
     --unsigned_chars --unsigned_wchar_t --arm_cl --arm_cross_compiler -w --orig_src_file_name= --orig_src_path_name= --include_file_name= \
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

pub(crate) fn row(command: &Command) -> Option<&'static Row> {
    ROWS.iter().find(|row| row.program == command.name())
}

/// The options of one of the toolkit's programs that name no file to read, besides the outputs of other commands.
pub(crate) fn known_options(command: &Command) -> Option<&'static Known> {
    row(command).map(|row| &row.options).or((command.name() == "nvlink").then_some(&NVLINK))
}
