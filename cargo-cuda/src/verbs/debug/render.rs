//! Where `cargo cuda debug --batch` stopped.

use annotate_snippets::Level;
use serde_json::json;

use super::gdb::{Frame, Transcript};
use crate::source::Sources;
use crate::source::diagnostic::{excerpts, render};
use crate::source::location::{Location, Span};
use crate::ui::{self, BOLD, Format, plain};

/// Prints the stop under the title `message`, with its backtrace.
pub fn stop(message: &str, transcript: &Transcript, format: Format, sources: &mut Sources) {
    let on_device = transcript.thread.is_some();
    let kernel = transcript.frames.iter().find(|frame| frame.shape.is_some());
    let innermost = || transcript.frames.iter().find_map(|frame| frame.location.as_ref());
    let location = transcript.fault_line.as_ref().or_else(innermost);
    let mut file = |location: Option<&Location>| location.map(|at| sources.shown_path(&at.path).display().to_string());

    if format == Format::Json {
        let frame = |Frame { function, arguments, location, .. }: &Frame| {
            let (file, line) = (file(location.as_ref()), location.as_ref().map(|at| at.line));
            json!({ "function": function, "arguments": arguments, "file": file, "line": line })
        };
        let frames: Vec<_> = transcript.frames.iter().map(frame).collect();
        let fields = json!({
            "message": message, "on_device": on_device, "kernel": kernel.map(|kernel| &kernel.function),
            "file": file(location), "line": location.map(|at| at.line),
            "thread": transcript.thread, "frames": frames, "locals": transcript.locals,
        });
        return ui::json("stop", &fields);
    }

    let mut lines = vec![format!("{BOLD}{} backtrace{BOLD:#}", if on_device { "device" } else { "host" })];
    for (number, Frame { function, shape, arguments, location }) in transcript.frames.iter().enumerate() {
        let shape = shape.as_ref().map(|shape| format!("<<<{shape}>>>")).unwrap_or_default();
        lines.push(plain(&format!("{number:4}: {function}{shape} ({arguments})")));
        let place = file(location.as_ref()).zip(location.as_ref());
        lines.extend(place.map(|(file, at)| plain(&format!("          at {file}:{}", at.line))));
    }
    if !transcript.locals.is_empty() {
        lines.push(format!("{BOLD}locals{BOLD:#}"));
        lines.extend(transcript.locals.iter().map(|local| format!("      {}", plain(local))));
    }
    let span = location.map(|location| Span { location: location.clone(), label: String::new() });
    let within = kernel.map(|kernel| format!("kernel `{}`, ", kernel.function)).unwrap_or_default();
    let note = transcript.thread.map(|thread| Level::NOTE.message(plain(&format!("in {within}{thread}"))));
    let group = Level::ERROR.primary_title(message).elements(excerpts(span.as_slice(), 1, sources)).elements(note);
    outln!("{}\n\n{}", render(&[group]), lines.join("\n"));
}
