//! Macros by which a script tells its sources of the target that it chose.

use cuda_build::Arch;

/// A macro that is about architectures has one of these words in its name.
const WORDS: [&str; 7] = ["ARCH", "ARCHS", "SM", "CC", "COMPUTE", "CAP", "CAPABILITY"];

/// With one of these it says what the target is not, gives a bound, or counts multiprocessors.
const OTHER_WORDS: [&str; 9] = ["NO", "DISABLE", "WITHOUT", "EXCLUDE", "MIN", "COUNT", "NUM", "PER", "SIZE"];

/// Whether `definition`, such as `CUDA_ARCH=700` or `USE_SM70`, spells `arch`.
fn spells(definition: &str, arch: Arch) -> bool {
    let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
    let (name, number) = (name.to_uppercase(), arch.number());
    let is_number = |text: &str| {
        let digits = text.trim_matches(|c: char| !c.is_ascii_digit()).replace('.', "");
        digits.parse().is_ok_and(|spelt: u32| spelt == number || spelt == number * 10)
    };
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    let is_other = value == "0" || words.clone().any(|word| OTHER_WORDS.contains(&word));
    let in_name = || value == "1" && name.split('_').any(is_number);
    !is_other
        && words.any(|word| WORDS.contains(&word) || word.ends_with("CUDAARCH"))
        && (is_number(value) || in_name())
}

/// Those of `macros` that are wrong now that the call builds for `built`, and no longer for `chosen`.
///
/// A macro for the lowest of a list is right for the rest, as code for an older GPU is for a newer one.
pub fn overruled<'a>(macros: impl Iterator<Item = &'a str>, chosen: &[Arch], built: &[Arch]) -> Vec<String> {
    let numbers = |archs: &[Arch]| Vec::from_iter(archs.iter().map(|arch| arch.number()));
    let (old, new) = (numbers(chosen), numbers(built));
    let is_overruled = |arch: &&Arch| !new.contains(&arch.number()) || new.iter().min() < old.iter().min();
    let is_wrong = |definition: &&str| chosen.iter().filter(is_overruled).any(|&arch| spells(definition, arch));
    macros.filter(is_wrong).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_macro_for_a_target_that_is_gone_or_no_longer_the_lowest_is_wrong() {
        for (definition, chosen, built, is_wrong) in [
            ("CUDA_ARCH=700", &[70][..], &[90][..], true),
            ("TARGET_SM=sm_86", &[86], &[90], true),
            ("computeCap=1", &[86], &[90], false),
            ("COMPUTE_CAP=8.6", &[86], &[90], true),
            ("USE_SM_90A", &[90], &[80, 90], true),
            ("CUDA_ARCH=800", &[80], &[80, 90], false),
            ("ENABLE_SM90", &[80, 90], &[80, 90], false),
            ("NO_SM90", &[80, 90], &[80], false),
            ("SM_COUNT=80", &[80], &[90], false),
            ("MIN_SM_ARCH=80", &[80], &[90], false),
            ("TILE=80", &[80], &[90], false),
            ("SEARCH_DEPTH=80", &[80], &[90], false),
            ("CUDA_ARCH=900", &[70], &[90], false),
        ] {
            let archs = |numbers: &[u32]| Vec::from_iter(numbers.iter().map(|&number| Arch::new(number)));
            let found = overruled([definition].into_iter(), &archs(chosen), &archs(built));
            assert_eq!(!found.is_empty(), is_wrong, "{definition} for {chosen:?} and then {built:?}");
        }
    }
}
