//! The terminal: results go to stdout, progress and errors to stderr.

pub mod columns;
pub mod page;
pub mod suggestions;
pub mod words;

use std::fmt::{Arguments, Display};
use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;

use anstream::ColorChoice;
use anstyle::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::failure::Failure;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NOTE: Style = AnsiColor::Cyan.on_default().bold();

/// `println!` for results: styles are dropped where colour is off, and a closed pipe is no error.
macro_rules! outln {
    () => { $crate::ui::out(format_args!("\n")) };
    ($($argument:tt)*) => { $crate::ui::out(format_args!("{}\n", format_args!($($argument)*))) };
}

/// The options that every verb has.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Common {
    /// Say more
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// Show no progress
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// When to use colour [default: Cargo's `term.color`]
    #[arg(long, global = true, value_name = "WHEN")]
    pub color: Option<clap::ColorChoice>,
    /// Whether the verb's own `--message-format` asks for JSON.
    #[arg(skip)]
    pub is_json: bool,
}

/// `--message-format`, for the verbs that have only these two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Human,
    /// One JSON object a line
    Json,
}

static COMMON: OnceLock<Common> = OnceLock::new();
static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// `term_color` is the value in Cargo's configuration.
pub fn init(mut common: Common, term_color: Option<&str>) {
    common.color = common.color.or(match term_color {
        Some("always") => Some(clap::ColorChoice::Always),
        Some("never") => Some(clap::ColorChoice::Never),
        _ => None,
    });
    match common.color {
        Some(clap::ColorChoice::Always) => ColorChoice::Always.write_global(),
        Some(clap::ColorChoice::Never) => ColorChoice::Never.write_global(),
        _ => {}
    }
    COMMON.get_or_init(|| common);
}

pub fn common() -> &'static Common {
    COMMON.get_or_init(|| Common { verbose: 0, quiet: false, color: None, is_json: false })
}

/// Writes to stdout. Once the reader has gone the rest is dropped, and the exit code stays true.
pub fn out(text: Arguments<'_>) {
    let _ = anstream::stdout().write_all(text.to_string().as_bytes());
}

/// Writes one line of `--message-format json`.
pub fn json(reason: &str, fields: &impl serde::Serialize) {
    #[derive(serde::Serialize)]
    struct Message<'a, T> {
        reason: &'a str,
        #[serde(flatten)]
        fields: T,
    }
    match serde_json::to_string(&Message { reason, fields }) {
        Ok(line) => outln!("{line}"),
        Err(cause) => warning(format_args!("a `{reason}` message could not be written as JSON: {cause}")),
    }
}

/// Writes a line to stderr, above any progress bar.
pub fn err(line: impl Display) {
    let write = || drop(anstream::stderr().write_all(format!("{line}\n").as_bytes()));
    BARS.get_or_init(MultiProgress::new).suspend(write);
}

/// A line of progress in Cargo's style, such as "   Profiling app".
pub fn status(verb: &str, text: impl Display) {
    if !common().quiet {
        err(format_args!("{GOOD}{verb:>12}{GOOD:#} {text}"));
    }
}

pub fn warning(text: impl Display) {
    err(format_args!("{WARN}warning{WARN:#}: {text}"));
}

pub fn failure(failure: &Failure) {
    err(format_args!("{BAD}error{BAD:#}: {}", failure.message));
    failure.notes.iter().flat_map(|note| note.lines()).for_each(|line| err(format_args!("  {line}")));
    failure.helps.iter().for_each(|help| err(format_args!("  {NOTE}help{NOTE:#}: {help}")));
}

/// A bar for `total` items, or a spinner without a total. It is drawn only on a terminal, and goes when dropped.
pub fn progress(verb: &str, total: Option<u64>) -> ProgressBar {
    if common().quiet {
        return ProgressBar::hidden();
    }
    let template = match total {
        Some(_) => "{prefix:>12} [{bar:25}] {pos}/{len} {elapsed} {wide_msg}",
        None => "{prefix:>12} {spinner} {elapsed} {wide_msg}",
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = BARS.get_or_init(MultiProgress::new).add(ProgressBar::new(total.unwrap_or(0)));
    let bar = bar.with_style(style.progress_chars("=> ")).with_prefix(verb.to_owned());
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

/// A table without borders. A heading that starts with `>` puts its column on the right.
pub fn table(headings: &[&str]) -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING);
    table.set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(comfy_table::CellAlignment::Right);
        }
    }
    table
}

/// Reads a flag's value such as `5` or `2.5%`.
pub fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    percent.filter(|percent| percent.is_finite() && *percent >= 0.0).ok_or("give a percentage, such as 5 or 2.5")
}

/// Such as "512 B" or "1.5 MiB".
pub fn bytes(count: u64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
    match units.into_iter().find(|(_, shift)| count >> shift > 0) {
        Some((unit, shift)) => format!("{:.1} {unit}", count as f64 / (1u64 << shift) as f64),
        None => format!("{count} B"),
    }
}

/// Text from a file or a program, made safe for a terminal.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t' && c != '\n', "\u{fffd}")
}

/// Like [`plain`], for a name or path. After a line break in one, a CI system could take the rest for a command.
pub fn one_line(text: &str) -> String {
    plain(text).replace('\n', "\\n")
}
