//! A message in the shape of rustc's JSON.

use serde_json::{Value, json};

use super::locate::{Located, Package, Span};

impl Located<'_> {
    /// An editor shows a message only at a primary span in a file of the project. If the message has none, as in a
    /// toolkit's header, it gets one at the project's line that led there, or else at the build script.
    pub fn json(&self, package: &Package, rendered: String) -> Value {
        let mut spans = Vec::from_iter(self.span.clone());
        if !spans.iter().any(|span| span.is_own) {
            let cause = self.children.iter().filter_map(|child| child.span.clone()).find(|span| span.is_own);
            spans.push(cause.unwrap_or_else(|| package.script_span()));
        }
        let mut message = self.with_spans(&spans);
        (message["$message_type"], message["rendered"]) = ("diagnostic".into(), rendered.into());
        message
    }

    fn with_spans(&self, spans: &[Span]) -> Value {
        json!({
            "level": self.diagnostic.level,
            "message": self.diagnostic.message,
            "code": self.diagnostic.code.as_ref().map(|code| json!({ "code": code, "explanation": null })),
            "spans": Vec::from_iter(spans.iter().map(span)),
            "children": Vec::from_iter(self.children.iter().map(|child| child.with_spans(child.span.as_slice()))),
            "rendered": null,
        })
    }
}

fn span(Span { path, line, offset, text, range, .. }: &Span) -> Value {
    let [start, end] =
        [range.start, range.end].map(|at| text.as_ref().map_or(0, |text| text[..at].chars().count()) + 1);
    let lines = text.iter().map(|text| json!({ "text": text, "highlight_start": start, "highlight_end": end }));
    json!({
        "file_name": path,
        "byte_start": offset + range.start,
        "byte_end": offset + range.end,
        "line_start": line,
        "line_end": line,
        "column_start": start,
        "column_end": end,
        "is_primary": true,
        "text": Vec::from_iter(lines),
        "label": null,
        "suggested_replacement": null,
        "suggestion_applicability": null,
        "expansion": null,
    })
}
