//! nvdisasm: machine code as text, or as a control-flow graph.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use cuda_build_formats::cubin::Place;
use cuda_build_formats::recorded_path;

use crate::failure::{Failure, Result};
use crate::nvidia::tools::{Tool, other_release};
use crate::process;
use crate::ui::columns::joined;

/// One line of a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Line {
    /// Where the next instructions come from: the place itself, then each call that it was inlined through.
    Source(Vec<Place>),
    Label(String),
    Instruction(Instruction),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instruction {
    /// In hexadecimal, from the start of the function.
    pub offset: String,
    /// Such as `@!P0`, or empty.
    pub predicate: String,
    /// Such as `LDG.E.128`.
    pub mnemonic: String,
    pub operands: String,
}

/// A function of a cubin.
#[derive(Debug, Clone)]
pub struct Function {
    pub symbol: String,
    /// In the symbol table.
    pub index: u32,
    /// The section that holds its code, and that code's size.
    pub section: String,
    pub bytes: usize,
}

/// The listing of each of `functions`, from one call: nvdisasm takes half a second to start.
pub fn listings(cubin: &Path, functions: &[Function]) -> Result<Vec<Vec<Line>>> {
    let text = run(cubin, functions, &["--print-code", "--print-line-info-inline"])?;
    let sections = text.split("\t.section\t").skip(1).filter_map(|section| section.split_once(",\""));
    let sections: HashMap<&str, &str> = sections.collect();
    let listing = |function: &Function| {
        let missing = || Failure::unavailable(format!("nvdisasm gave no listing of {}", function.symbol));
        Ok(parse(sections.get(&*function.section).ok_or_else(|| other_release(missing()))?))
    };
    functions.iter().map(listing).collect()
}

/// A function's basic blocks, in Graphviz's language.
pub fn control_flow(cubin: &Path, function: &Function) -> Result<String> {
    run(cubin, std::slice::from_ref(function), &["--output-control-flow-graph-with-basic-blocks"])
}

fn run(cubin: &Path, functions: &[Function], flags: &[&str]) -> Result<String> {
    let mut command = Command::new(Tool::Nvdisasm.require()?);
    let indices = joined(functions.iter().map(|function| function.index), ",");
    command.args(flags).arg("--cuda-function-index").arg(indices).arg(cubin);
    process::stdout_of(&mut command).map_err(other_release)
}

fn parse(text: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    for line in text.lines().map(str::trim) {
        if let Some(place) = place(line) {
            match lines.last_mut() {
                Some(Line::Source(chain)) => chain.push(place),
                _ => lines.push(Line::Source(vec![place])),
            }
        } else if let Some(instruction) = instruction(line) {
            lines.push(Line::Instruction(instruction));
        } else if let Some(label) = line.strip_suffix(':').filter(|label| !label.starts_with(".text.")) {
            lines.push(Line::Label(label.to_owned()));
        }
    }
    lines
}

/// `//## File "a.cu", line 7`. What follows that is repeated on the next line.
fn place(line: &str) -> Option<Place> {
    let (file, rest) = line.strip_prefix("//## File \"")?.split_once("\", line ")?;
    let line = rest.split_whitespace().next()?.parse().ok()?;
    Some(Place { file: recorded_path::decode(file.as_bytes()).into(), line })
}

/// `/*0060*/  @P0 LDG.E R0, [R2.64+0x4] ;`. Before sm_70, braces mark two that are issued together.
fn instruction(line: &str) -> Option<Instruction> {
    let (offset, rest) = line.strip_prefix("/*")?.split_once("*/")?;
    let rest = rest.trim_matches(|c: char| c.is_whitespace() || matches!(c, ';' | '{' | '}'));
    let first_word = |text| str::split_once(text, char::is_whitespace).map_or((text, ""), |(a, b)| (a, b.trim_start()));
    let (predicate, rest) = if rest.starts_with('@') { first_word(rest) } else { ("", rest) };
    let (mnemonic, operands) = first_word(rest);
    mnemonic.starts_with(|c: char| c.is_ascii_uppercase()).then(|| Instruction {
        offset: offset.to_owned(),
        predicate: predicate.to_owned(),
        mnemonic: mnemonic.to_owned(),
        operands: operands.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_places_labels_and_instructions() {
        let text = "k:\n.text.k:\n\t//## File \"/a b/h.hpp\", line 3 inlined at \"/k.cu\", line 7\n\
                    \t//## File \"/k.cu\", line 7\n   /*0060*/   @!P0 LDG.E R0, [R2.64+0x4] ;\n   /*0070*/ EXIT;\n";
        let place = |file: &str, line| Place { file: file.into(), line };
        let instruction = |parts: [&str; 4]| {
            let [offset, predicate, mnemonic, operands] = parts.map(String::from);
            Line::Instruction(Instruction { offset, predicate, mnemonic, operands })
        };
        let expected = [
            Line::Label("k".into()),
            Line::Source(vec![place("/a b/h.hpp", 3), place("/k.cu", 7)]),
            instruction(["0060", "@!P0", "LDG.E", "R0, [R2.64+0x4]"]),
            instruction(["0070", "", "EXIT", ""]),
        ];
        assert_eq!(parse(text), expected);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn line_endings_do_not_matter(text in r#"(/\*|\*/|//## File "|", line |[0-9@A-Cé:; \n]){0,40}"#) {
            prop_assert_eq!(parse(&text), parse(&text.replace('\n', "\r\n")));
        }
    }
}
