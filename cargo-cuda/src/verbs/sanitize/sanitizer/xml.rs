//! Reads the report of `--xml --save` as a stream, with one record in memory at a time.

use std::io::{BufRead, Read};

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, Event};

use super::input::Utf8Lines;
use super::record::*;
use crate::nvidia::runtime::Thread;
use crate::source::location::Location;

const ROOT: &str = "ComputeSanitizerOutput";
/// Real records nest five deep, and take a few kilobytes.
const MAX_DEPTH: usize = 32;
const MAX_RECORD_BYTES: u64 = 4 << 20;

/// Why a report was not read to its end. The records before that point were delivered.
#[derive(Debug, PartialEq)]
pub enum ReadError {
    /// It is some other file.
    Foreign,
    /// It stops before its closing tag.
    CutOff,
    /// It is damaged, or beyond the limits.
    Damaged(String),
}

/// Gives each record to `sink`.
pub fn read(input: impl BufRead, mut sink: impl FnMut(Record)) -> Result<(), ReadError> {
    let mut reader = quick_xml::Reader::from_reader(Utf8Lines::new(input).take(MAX_RECORD_BYTES));
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut open) = (Vec::new(), Vec::<Node>::new());
    let (mut in_root, mut seen_root) = (false, false);
    loop {
        buffer.clear();
        let event = reader.read_event_into(&mut buffer);
        if reader.get_ref().limit() == 0 {
            let limit = MAX_RECORD_BYTES >> 20;
            return Err(ReadError::Damaged(format!("a record is larger than {limit} MiB")));
        }
        match event {
            Ok(Event::Start(tag)) if !in_root && tag.name().as_ref() == ROOT => {
                (in_root, seen_root) = (true, true);
            }
            Ok(Event::Start(_)) if !in_root => return Err(ReadError::Foreign),
            Ok(Event::Start(_)) if open.len() == MAX_DEPTH => {
                return Err(ReadError::Damaged(format!("elements nest more than {MAX_DEPTH} deep")));
            }
            Ok(Event::Start(tag)) => {
                open.push(Node { name: tag.name().as_ref().to_owned(), ..Node::default() });
            }
            Ok(Event::End(_)) => match (open.pop(), open.last_mut()) {
                (Some(node), Some(parent)) => parent.children.push(node),
                (Some(node), None) => {
                    reader.get_mut().set_limit(MAX_RECORD_BYTES);
                    // Any other element that holds a record's parts is taken for a record too.
                    if node.name == "record" || node.child("kind").or(node.child("what")).is_some() {
                        records(&node).into_iter().for_each(&mut sink);
                    }
                }
                (None, _) => in_root = false,
            },
            Ok(Event::Text(text)) if !in_root && !text.trim().is_empty() => {
                return Err(ReadError::Foreign);
            }
            Ok(Event::Text(text)) => append(&mut open, &text),
            Ok(Event::CData(text)) => append(&mut open, &text),
            Ok(Event::GeneralRef(entity)) => append(&mut open, &resolve(&entity)),
            Ok(Event::Eof) if seen_root && !in_root => return Ok(()),
            Ok(Event::Eof) | Err(quick_xml::Error::Syntax(_)) => return Err(ReadError::CutOff),
            Ok(_) => {}
            Err(_) if !seen_root => return Err(ReadError::Foreign),
            Err(error) => {
                return Err(ReadError::Damaged(format!("{error}, at byte {}", reader.error_position())));
            }
        }
    }
}

fn append(open: &mut [Node], text: &str) {
    if let Some(node) = open.last_mut().filter(|node| node.children.is_empty()) {
        node.text.push_str(text);
    }
}

fn resolve(entity: &BytesRef<'_>) -> String {
    match entity.resolve_char_ref() {
        Ok(Some(character)) => character.to_string(),
        _ => resolve_xml_entity(entity).unwrap_or("\u{fffd}").to_owned(),
    }
}

#[derive(Default)]
struct Node {
    name: String,
    text: String,
    children: Vec<Node>,
}

impl Node {
    fn all(&self, name: &str) -> impl Iterator<Item = &Node> {
        self.children.iter().filter(move |child| child.name == name)
    }

    fn child(&self, name: &str) -> Option<&Node> {
        self.all(name).next()
    }

    fn text(&self, name: &str) -> Option<&str> {
        Some(self.child(name)?.text.trim())
    }

    fn number<T: TryFrom<u64>>(&self, name: &str) -> Option<T> {
        number(self.text(name)?)?.try_into().ok()
    }

    fn triple(&self, name: &str) -> Option<[u32; 3]> {
        let node = self.child(name)?;
        Some([node.number("x")?, node.number("y")?, node.number("z")?])
    }

    fn frame(&self) -> Frame {
        let location = || Some(Location { path: self.text("path")?.into(), line: self.number("line")? });
        Frame { function: self.text("func").unwrap_or_default().to_owned(), location: location() }
    }

    fn stack(&self, name: &str) -> impl Iterator<Item = Frame> {
        self.all(name).flat_map(|stack| stack.all("frame")).map(Node::frame)
    }
}

/// One record, or one for each pair of a race. An element that is not understood is still a
/// fault: only the races that the tool marks as harmless are left out.
fn records(node: &Node) -> Vec<Record> {
    let (kind, level) = (node.text("kind").unwrap_or("unknown"), node.text("level"));
    if level == Some("Info") && matches!(kind, "Hazard" | "Analysis") {
        return Vec::new();
    }
    let empty = Node::default();
    let what = node.child("what").unwrap_or(&empty);
    let faults = faults(kind, level, what)
        .filter(|faults| !faults.is_empty())
        .unwrap_or_else(|| vec![Fault::Other(what.text("text").map_or_else(|| format!("{kind} record"), Into::into))]);
    let thread = node.child("who").and_then(|who| thread(who, who));
    let record = |fault| Record {
        fault,
        thread,
        device: node.all("where").map(Node::frame).chain(node.stack("deviceStack")).collect(),
        host: node.stack("hostStack").chain(node.stack("hostAccessStack")).collect(),
    };
    faults.into_iter().map(record).collect()
}

fn faults(kind: &str, level: Option<&str>, what: &Node) -> Option<Vec<Fault>> {
    let owned = |name| what.text(name).map(str::to_owned);
    let access = || Access::parse(what.text("text")?, what.number("address")?);
    let fault = match kind {
        "Precise" => {
            let problem = Problem::parse(what.text("error")?);
            Fault::Invalid { access: access()?, problem, nearest: None }
        }
        "Initcheck" => Fault::Uninitialised(access()?),
        "InitcheckApiError" => Fault::UninitialisedCopy { bytes: what.number("accessSize")? },
        "Synccheck" => Fault::Barrier(owned("type")?),
        "Leak" => Fault::Leak { bytes: what.number("size")?, device_heap: what.text("type") == Some("deviceheap") },
        "Api" => Fault::Api(ApiError {
            call: owned("api")?,
            name: owned("error")?,
            code: what.number("result")?,
            message: owned("message").unwrap_or_default(),
        }),
        "Imprecise" => Fault::Exception(owned("exception")?),
        "Syscall" if level != Some("Warning") => Fault::Exception(owned("error")?),
        "StackOverflow" => Fault::Exception(owned("text")?),
        "Sanitizer" => match what.text("text")? {
            text if text.starts_with("CUDA API Error") => Fault::ApiDetail(owned("error")?),
            text => Fault::notice(text, !matches!(level, Some("Warning" | "Info"))),
        },
        "Hazard" => {
            let side = |name| race_side(what.child(name)?, what.child("common"));
            Fault::Race(Race { sides: [side("thread0")?, side("thread1")?], hazards: None })
        }
        "Analysis" => {
            let pair = |other: &Node| {
                let sides = [race_side(what.child("source")?, None)?, race_side(other, None)?];
                Some(Fault::Race(Race { sides, hazards: Some(other.number("count")?) }))
            };
            return what.all("destination").map(pair).collect();
        }
        _ => return None,
    };
    Some(vec![fault])
}

fn race_side(side: &Node, common: Option<&Node>) -> Option<RaceSide> {
    Some(RaceSide {
        is_write: side.text("direction").or(side.text("access"))? != "Read",
        frame: side.child("where")?.frame(),
        thread: common.and_then(|common| thread(common, side)),
    })
}

fn thread(with_block: &Node, with_thread: &Node) -> Option<Thread> {
    Some(Thread { block: with_block.triple("blockIdx")?, thread: with_thread.triple("threadIdx")? })
}
