//! nvcc's options, as one declared table.

use crate::flags;

/// What an argument does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Chooses the kind of output, such as `-c` or `-ptx`.
    Phase,
    /// Asks for a link, or for a library.
    Link,
    /// Has nvcc answer a question, and make no code.
    Question,
    /// Chooses architectures.
    Arch,
    /// Says where the output goes.
    Output,
    /// Asks for a dependency file, or shapes it.
    Depfile,
    /// Names files of further arguments.
    OptionsFile,
    /// Lets nvcc run several commands at once.
    Threads,
    /// Has nvcc print its commands as it runs them.
    Verbose,
    /// Its whole effect is in the commands that `nvcc --dryrun` prints.
    Plain,
    /// It has a further effect, but writes nothing besides the output.
    Whole,
    /// Any other option, known or not.
    Other,
    /// A file to compile or link.
    Input,
}

impl Role {
    /// Whether running the commands of a dry run does all that such an argument asks for.
    pub fn shows_in_dry_run(self) -> bool {
        matches!(self, Self::Phase | Self::Arch | Self::OptionsFile | Self::Threads | Self::Plain | Self::Input)
    }
}

/// Each entry is the long name, `|` and the short one, with `=` at the end if it takes a value.
const TABLE: [(Role, &str); 12] = [
    (Role::Phase, "--compile|-c --device-c|-dc --device-w|-dw --ptx|-ptx --fatbin|-fatbin --cubin|-cubin"),
    (Role::Arch, "--generate-code|-gencode= --gpu-architecture|-arch= --gpu-code|-code="),
    (Role::Output, "--output-file|-o= --output-directory|-odir="),
    (
        Role::Depfile,
        "--generate-dependencies-with-compile|-MD --generate-nonsystem-dependencies-with-compile|-MMD \
         --dependency-output|-MF= --dependency-target-name|-MT= --generate-dependency-targets|-MP",
    ),
    (Role::OptionsFile, "--options-file|-optf="),
    (Role::Threads, "--threads|-t="),
    (Role::Verbose, "--verbose|-v"),
    (
        Role::Plain,
        "--define-macro|-D= --undefine-macro|-U= --include-path|-I= --system-include|-isystem= \
         --pre-include|-include= --library-path|-L= --library|-l= --optimize|-O= --std|-std= --stdlib|-stdlib= --x|-x= \
         --compiler-bindir|-ccbin= --compiler-options|-Xcompiler= --ptxas-options|-Xptxas= --nvlink-options|-Xnvlink= \
         --linker-options|-Xlinker= --fatbin-options|-Xfatbin= --cudafe-options|-Xcudafe= --m64|-m64 --machine|-m= \
         --debug|-g --device-debug|-G --dopt|-dopt= --generate-line-info|-lineinfo --disable-warnings|-w \
         --Werror|-Werror= --Wreorder|-Wreorder --Wno-deprecated-declarations|-Wno-deprecated-declarations \
         --Wno-deprecated-gpu-targets|-Wno-deprecated-gpu-targets --diag-suppress|-diag-suppress= \
         --diag-error|-diag-error= --diag-warn|-diag-warn= --display-error-number|-err-no \
         --expt-relaxed-constexpr|-expt-relaxed-constexpr --extended-lambda|-extended-lambda \
         --expt-extended-lambda|-expt-extended-lambda --use_fast_math|-use_fast_math --ftz|-ftz= --fmad|-fmad= \
         --prec-div|-prec-div= --prec-sqrt|-prec-sqrt= --maxrregcount|-maxrregcount= \
         --default-stream|-default-stream= --restrict|-restrict \
         --extra-device-vectorization|-extra-device-vectorization --fdevice-syntax-only|-fdevice-syntax-only \
         --allow-unsupported-compiler|-allow-unsupported-compiler --ftemplate-depth|-ftemplate-depth= \
         --use-local-env|-use-local-env \
         --ftemplate-backtrace-limit|-ftemplate-backtrace-limit= --no-exceptions|-noeh --resource-usage|-res-usage \
         --compress-mode|-compress-mode= --no-compress|-no-compress \
         --static-global-template-stub|-static-global-template-stub= \
         --device-entity-has-hidden-visibility|-device-entity-has-hidden-visibility= \
         --relocatable-device-code|-rdc= --dlink-time-opt|-dlto --frandom-seed|-frandom-seed= \
         --target-directory|-target-dir= --cudart|-cudart= --cudadevrt|-cudadevrt= --shared|-shared \
         --forward-unknown-to-host-compiler|-forward-unknown-to-host-compiler \
         --forward-unknown-to-host-linker|-forward-unknown-to-host-linker --forward-unknown-opts|-forward-unknown-opts",
    ),
    (Role::Link, "--lib|-lib --link|-link --device-link|-dlink"),
    (
        Role::Question,
        "--version|-V --help|-h --dryrun|-dryrun --list-gpu-code|-code-ls --list-gpu-arch|-arch-ls --preprocess|-E \
         --generate-dependencies|-M --generate-nonsystem-dependencies|-MM --clean-targets|-clean",
    ),
    (
        Role::Whole,
        "--optimization-info|-opt-info= --Ofast-compile|-Ofc= --split-compile|-split-compile= \
         --split-compile-extended|-split-compile-extended=",
    ),
    // These are here so that `-lto` is not read as `-l to`, nor a value as an input.
    (
        Role::Other,
        "--lto|-lto --ltoir|-ltoir --libdevice-directory|-ldir= --time|-time= --objdir-as-tempdir|-objtemp \
         --optix-ir|-optix-ir --keep-dir|-keep-dir= --tile-only|-tile-only --tile-preview|-tile-preview= \
         --tilebc|-tilebc --tilecubin|-tilecubin --tilefatbin|-tilefatbin --entries|-e= --cicc-options|-Xcicc=",
    ),
];

/// One option with its value, or one input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// What it does.
    pub role: Role,
    /// The option's long name, such as `--compile`; empty for an input or an unknown option.
    pub name: &'static str,
    /// The option's value or the input's path; otherwise empty.
    pub value: String,
    /// The one or two words that it was given as.
    pub words: Vec<String>,
}

impl Argument {
    /// Whether it asks for the architectures of this machine's GPUs.
    pub fn is_native(&self) -> bool {
        self.role == Role::Arch && self.value == "native"
    }
}

/// Groups nvcc's command line into arguments.
pub fn parse(words: &[String]) -> Vec<Argument> {
    let mut table = Vec::new();
    for (role, entries) in TABLE {
        for entry in entries.split_whitespace() {
            let (long, short) = entry.trim_end_matches('=').split_once('|').unwrap_or_default();
            table.push((role, long, short, entry.ends_with('=')));
        }
    }
    let (mut arguments, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let mut argument = Argument { role: Role::Other, name: "", value: String::new(), words: vec![word.clone()] };
        let name = word.split('=').next().unwrap_or(word);
        let by_name = table.iter().find(|&&(_, long, short, _)| name == long || name == short);
        let by_letter = || table.iter().find(|&&(.., short, has_value)| has_value && word.get(..2) == Some(short));
        match by_name.or_else(by_letter) {
            _ if !word.starts_with('-') => (argument.role, argument.value) = (Role::Input, word.clone()),
            Some(&(role, long, short, has_value)) => {
                (argument.role, argument.name) = (role, long);
                match flags::joined_value(word, long).or(flags::joined_value(word, short)) {
                    Some(value) => argument.value = value.to_owned(),
                    None if !has_value => {}
                    None => match words.next() {
                        Some(value) => {
                            argument.value.clone_from(value);
                            argument.words.push(value.clone());
                        }
                        None => argument.role = Role::Other,
                    },
                }
            }
            None => {}
        }
        arguments.push(argument);
    }
    arguments
}

/// Splits the text of `NVCC_PREPEND_FLAGS` or `NVCC_APPEND_FLAGS` into the text that is left, with its quotes, and the
/// arguments that `is_taken` picks.
pub fn take_from_variable(text: &str, is_taken: &dyn Fn(&Argument) -> bool) -> (String, Vec<Argument>) {
    let (mut is_quoted, mut spelled, mut words) = (false, Vec::new(), Vec::new());
    for word in text.split(|c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    }) {
        if !word.is_empty() {
            spelled.push(word);
            words.push(word.replace('"', ""));
        }
    }
    let (mut left, mut taken, mut at) = (Vec::new(), Vec::new(), 0);
    for argument in parse(&words) {
        let own = &spelled[at..at + argument.words.len()];
        at += own.len();
        if is_taken(&argument) { taken.push(argument) } else { left.extend_from_slice(own) }
    }
    (left.join(" "), taken)
}

#[cfg(test)]
mod tests {
    use crate::shell::quoted_words;

    use super::*;

    #[test]
    fn what_is_left_of_a_variable_keeps_its_quotes() {
        let text = r#"-I"a  b" -gencode arch=compute_80,code=sm_80 -Xptxas -arch=sm_80 -arch=sm_90"#;
        let (left, taken) = take_from_variable(text, &|argument| argument.role == Role::Arch);
        assert_eq!((left.as_str(), taken.len()), (r#"-I"a  b" -Xptxas -arch=sm_80"#, 2));
    }

    #[test]
    fn every_spelling_gives_the_long_name_and_the_value() {
        let line = "-c -DA=1 -I inc -Xcompiler -c --gpu-architecture=sm_80 -t0 -lib -lineinfo -lm -new k.cu -o";
        let parsed: Vec<_> = parse(&quoted_words(line)).into_iter().map(|a| (a.role, a.name, a.value)).collect();
        let expected = [
            (Role::Phase, "--compile", ""),
            (Role::Plain, "--define-macro", "A=1"),
            (Role::Plain, "--include-path", "inc"),
            (Role::Plain, "--compiler-options", "-c"),
            (Role::Arch, "--gpu-architecture", "sm_80"),
            (Role::Threads, "--threads", "0"),
            (Role::Link, "--lib", ""),
            (Role::Plain, "--generate-line-info", ""),
            (Role::Plain, "--library", "m"),
            (Role::Other, "", ""),
            (Role::Input, "", "k.cu"),
            (Role::Other, "--output-file", ""),
        ];
        assert_eq!(parsed, expected.map(|(role, name, value)| (role, name, value.to_owned())));
    }
}
