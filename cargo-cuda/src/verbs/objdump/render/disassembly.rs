//! Machine code and PTX, with the source lines that they came from.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use cuda_build_formats::cubin::Place;
use cuda_build_formats::ptx::Ptx;
use cuda_build_formats::ptx::lines::Loc;

use crate::source::Sources;
use crate::ui::columns::joined;
use crate::ui::{self, BOLD, DIM, WARN};
use crate::verbs::objdump::instruction_mix::{InstructionMix, Widths};
use crate::verbs::objdump::nvdisasm::{Instruction, Line};

const SOURCE: Style = AnsiColor::Green.on_default();
const LABEL: Style = AnsiColor::Yellow.on_default();
const MNEMONIC: Style = AnsiColor::Cyan.on_default();
const PREDICATE: Style = AnsiColor::Magenta.on_default();

/// How many of the commonest opcodes the summary names.
const TOP_OPCODES: usize = 8;

/// Writes a source line whenever the code moves to another.
struct Interleaver<'a> {
    sources: &'a mut Sources,
    last: Vec<Place>,
    text: String,
}

impl Interleaver<'_> {
    /// `places` go from the outermost call inwards.
    fn move_to(&mut self, places: Vec<Place>) {
        let unchanged = self.last.iter().zip(&places).take_while(|(old, new)| old == new).count();
        let first = if places == self.last { places.len() } else { unchanged.min(places.len().saturating_sub(1)) };
        for (depth, place) in places.iter().enumerate().skip(first) {
            let name = ui::plain(&place.file.file_name().unwrap_or_default().to_string_lossy());
            let code = self.sources.line(&place.file, place.line).unwrap_or_default().trim();
            let line = format!("// {}{name}:{}  {code}", "  ".repeat(depth), place.line);
            let _ = writeln!(self.text, "{SOURCE}{}{SOURCE:#}", line.trim_end());
        }
        self.last = places;
    }
}

pub fn sass(lines: &[Line], sources: &mut Sources) -> String {
    let mut out = Interleaver { sources, last: Vec::new(), text: String::new() };
    let is_padding = |line: &&Line| match line {
        Line::Instruction(instruction) => instruction.mnemonic == "NOP",
        _ => true,
    };
    for line in &lines[..lines.len() - lines.iter().rev().take_while(is_padding).count()] {
        match line {
            // The calls in between are mostly internal to a header library, so only both ends are shown.
            Line::Source(chain) => out.move_to(match &chain[..] {
                [innermost, .., outermost] => vec![outermost.clone(), innermost.clone()],
                _ => chain.clone(),
            }),
            Line::Label(label) => drop(writeln!(out.text, "{LABEL}{}:{LABEL:#}", ui::plain(label))),
            Line::Instruction(Instruction { offset, predicate, mnemonic, operands }) => {
                let style = if mnemonic.starts_with("LDL") || mnemonic.starts_with("STL") { WARN } else { MNEMONIC };
                let operands = if operands.is_empty() { String::new() } else { format!(" {}", ui::plain(operands)) };
                let _ = writeln!(
                    out.text,
                    "  {DIM}{offset}{DIM:#} {PREDICATE}{predicate:>5}{PREDICATE:#} {style}{mnemonic}{style:#}{operands}"
                );
            }
        }
    }
    out.text
}

/// `span` of `module`, with source lines in place of its `.loc` directives.
pub fn ptx(module: &Ptx<'_>, span: std::ops::Range<usize>, sources: &mut Sources) -> String {
    let mut out = Interleaver { sources, last: Vec::new(), text: String::new() };
    for line in String::from_utf8_lossy(&module.text[span]).lines().map(|line| ui::plain(line.trim())) {
        let (first, rest) = line.split_once(char::is_whitespace).map_or((&*line, ""), |(a, b)| (a, b.trim_start()));
        let _ = match first {
            "" => Ok(()),
            ".loc" => {
                let place = Loc::parse(rest).map(|loc| loc.place).filter(|place| place.line > 0);
                if let Some((file, line)) =
                    place.and_then(|it| Some((module.files.get(&(it.file as u32))?, it.line as u32)))
                {
                    out.move_to(vec![Place { file: file.into(), line }]);
                }
                Ok(())
            }
            label if label.ends_with(':') => writeln!(out.text, "{LABEL}{line}{LABEL:#}"),
            "{" | "}" | ")" | ".visible" | ".weak" | ".entry" | ".func" => writeln!(out.text, "{line}"),
            other if other.starts_with(['.', '/']) => writeln!(out.text, "    {DIM}{line}{DIM:#}"),
            predicate if predicate.starts_with('@') => {
                writeln!(out.text, "    {PREDICATE}{predicate}{PREDICATE:#} {rest}")
            }
            mnemonic if rest.is_empty() => writeln!(out.text, "    {MNEMONIC}{mnemonic}{MNEMONIC:#}"),
            mnemonic => writeln!(out.text, "    {MNEMONIC}{mnemonic}{MNEMONIC:#} {rest}"),
        };
    }
    out.text
}

pub fn mix(mix: &InstructionMix) -> String {
    let widths =
        |widths: &Widths| joined(widths.iter().rev().map(|(bits, count)| format!("{count} x {bits}-bit")), ", ");
    let traffic = |loads: &Widths, stores: &Widths| {
        let sides = [("loads", loads), ("stores", stores)].into_iter().filter(|(_, side)| !side.is_empty());
        joined(sides.map(|(name, side)| format!("{name} {}", widths(side))), "; ")
    };
    let mut opcodes: Vec<_> = mix.opcodes.iter().collect();
    opcodes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let counted = |(name, count)| format!("{count} {name}");
    let generic = traffic(&mix.generic_loads, &mix.generic_stores);
    let rows = [
        Some(("global", traffic(&mix.global_loads, &mix.global_stores))),
        Some(("shared", traffic(&mix.shared_loads, &mix.shared_stores))),
        Some(("local", traffic(&mix.local_loads, &mix.local_stores))),
        (!generic.is_empty()).then_some(("generic", generic)),
        Some(("tensor", joined(mix.tensor.iter().map(counted), ", "))),
        Some(("most", joined(opcodes.into_iter().take(TOP_OPCODES).map(counted), ", "))),
    ];
    let mut text = format!("{BOLD}Instruction mix{BOLD:#}: {} instructions\n", mix.instructions);
    for (name, summary) in rows.into_iter().flatten() {
        let _ = writeln!(text, "  {name:<8}{}", if summary.is_empty() { "none" } else { &summary });
    }
    text
}
