//! The help: the commands by job, and each one's details after its examples.

use std::fmt::Write;

use clap::Command;

/// Each heading, with the first command below it.
const JOBS: [(&str, &str); 5] = [
    ("Build", "new"),
    ("Find a bug", "sanitize"),
    ("Make it faster", "profile"),
    ("Ship it", "prune"),
    ("Look after this machine", "setup"),
];

macro_rules! details {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("verbs/", $name, "/help.txt")))),*] };
}

pub fn complete(mut cli: Command) -> Command {
    let details = details!(
        "build" "bundle" "check" "debug" "doctor" "matrix" "new" "objdump" "profile" "prune" "report" "sanitize" "setup" "tune"
    );
    let (heading, name, mut listed) = (*cli.get_styles().get_header(), *cli.get_styles().get_literal(), String::new());
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        for (job, _) in JOBS.iter().filter(|(_, first)| *first == command.get_name()) {
            _ = writeln!(listed, "\n{heading}{job}:{heading:#}");
        }
        _ = writeln!(listed, "  {name}{:<12}{name:#} {}", command.get_name(), command.get_about().unwrap_or_default());
    }
    cli = cli.mut_subcommands(|command| match details.iter().find(|(name, _)| *name == command.get_name()) {
        Some((_, text)) => {
            let examples = command.get_after_help().unwrap_or_default().to_string();
            command.after_long_help(format!("{examples}\n\n{text}"))
        }
        None => command,
    });
    let options = format!("{heading}Options:{heading:#}\n{{options}}");
    cli.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n{listed}\n{options}{{after-help}}"))
}
