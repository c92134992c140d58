//! Keeping an nvcc command short enough for every platform.

/// Windows allows a command line 8,191 characters. The same limit holds everywhere, so that it is tested everywhere.
const LONGEST_COMMAND: usize = 7000;

/// `arguments` and then `inputs`. If that is long, the folders and inputs move to the options file `file`, whose
/// content is given too. Only those two kinds are sure to mean the same in a file, where nvcc's quoting differs.
pub(crate) fn shortened(arguments: &[String], inputs: &[String], file: &str) -> (Vec<String>, Option<String>) {
    if arguments.iter().chain(inputs).map(|argument| argument.len() + 3).sum::<usize>() < LONGEST_COMMAND {
        return ([arguments, inputs].concat(), None);
    }
    // In a file, nothing keeps a comma from splitting a folder. A folder that stays would lose its place in the order.
    let stays = |argument: &String| argument == "-I" || (argument.starts_with("-I") && argument.contains(','));
    let can_move = !arguments.iter().any(stays);
    let (mut kept, mut content, option) = (Vec::new(), String::new(), format!("--options-file={file}"));
    for (at, argument) in arguments.iter().enumerate() {
        let is_forwarded = at > 0 && arguments[at - 1].starts_with("-X") && !arguments[at - 1].contains('=');
        match argument.strip_prefix("-I").filter(|_| can_move && !is_forwarded) {
            Some(folder) => {
                kept.extend(content.is_empty().then(|| option.clone()));
                content.extend(["-I\"", folder.trim_matches('"'), "\"\n"]);
            }
            None => kept.push(argument.clone()),
        }
    }
    kept.extend((content.is_empty() && !inputs.is_empty()).then_some(option));
    inputs.iter().for_each(|input| content.extend([input, "\n"]));
    (kept, Some(content))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_command_fits_windows_limit_and_keeps_its_order() {
        let folders = (0..900).map(|at| format!("-I/my crate/include {at}"));
        let (arguments, file) =
            shortened(&["-c".to_owned()].into_iter().chain(folders).collect::<Vec<_>>(), &[], "o.txt");
        assert_eq!(arguments, ["-c", "--options-file=o.txt"]);
        assert!(file.unwrap().lines().eq((0..900).map(|at| format!("-I\"/my crate/include {at}\""))));
    }
}
