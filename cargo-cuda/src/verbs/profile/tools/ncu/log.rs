//! What ncu's own messages say about a run. Its exit code cannot tell its failures from the program's.

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub error: Option<NcuError>,
    /// The program's exit code or signal, if it did not succeed.
    pub program_code: Option<i32>,
    /// How many launches were replayed.
    pub replayed: usize,
    /// When no kernel matched, those that ran.
    pub available: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum NcuError {
    NotPermitted,
    NoDriver,
    /// Another program holds the counters.
    CountersBusy,
    /// A kernel faulted, or could not be launched.
    LaunchFailed,
    /// ncu's own words.
    Other(String),
}

pub fn parse(text: &str) -> Log {
    let mut log = Log { replayed: text.matches("==PROF== Profiling \"").count(), ..Log::default() };
    let mut errors = Vec::new();
    for error in text.lines().filter_map(|line| Some(line.split_once("==ERROR==")?.1.trim())) {
        match error.strip_prefix("The application returned an error code (") {
            Some(code) => log.program_code = code.trim_end_matches([')', '.']).parse().ok().or(Some(1)),
            None => errors.push(error),
        }
    }
    let says = |phrases: &[&str]| errors.iter().any(|error| phrases.iter().any(|p| error.contains(p)));
    log.error = if says(&["ERR_NVGPUCTRPERM", "permission to access NVIDIA GPU Performance Counters"]) {
        Some(NcuError::NotPermitted)
    } else if says(&["failed to connect to the CUDA driver", "Driver could not be loaded"]) {
        Some(NcuError::NoDriver)
    } else if says(&["driver resource was unavailable", "ResourceUnavailable"]) {
        Some(NcuError::CountersBusy)
    } else if says(&["LaunchFailed"]) {
        Some(NcuError::LaunchFailed)
    } else {
        (!errors.is_empty()).then(|| NcuError::Other(errors.join("\n")))
    };
    let listed = text.lines().skip_while(|line| line.trim() != "Available Kernels:").skip(1);
    let names = listed.map_while(|line| line.trim().split_once(". ").filter(|(n, _)| n.parse::<u32>().is_ok()));
    log.available = names.map(|(_, name)| name.to_owned()).collect();
    log
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_programs_failure_is_not_ncus(code in 1..256i32, noise in "[^=]{0,40}", end in "\r?\n") {
            let log = parse(&format!("{noise}==ERROR== The application returned an error code ({code}).{end}"));
            prop_assert_eq!((log.program_code, log.error), (Some(code), None));
        }

        #[test]
        fn listed_kernels_are_read(names in prop::collection::vec("[_a-zA-Z0-9]{1,20}", 0..12)) {
            let list: String = names.iter().zip(1..).map(|(name, n)| format!("{n}. {name}\n")).collect();
            let log = parse(&format!("==WARNING== No kernels were profiled.\nAvailable Kernels:\n{list}==PROF== a. b"));
            prop_assert_eq!(log.available, names);
        }
    }
}
