//! Errors in rustc's form, with an excerpt of the source.

use annotate_snippets::{AnnotationKind, Element, Origin, Renderer, Snippet};

use super::location::Span;
use super::{Sources, code_range};
use crate::ui::one_line;

/// The excerpts for `spans`, of which the first `primary` are the fault and the rest its context.
/// A file that is not on this machine is only named.
pub fn excerpts(spans: &[Span], primary: usize, sources: &mut Sources) -> Vec<Element<'static>> {
    let mut elements = Vec::new();
    let numbered: Vec<(usize, &Span)> = spans.iter().enumerate().collect();
    // Lines that are near each other share one excerpt.
    let are_near = |(_, a): &(usize, &Span), (_, b): &(usize, &Span)| {
        a.location.path == b.location.path && a.location.line.abs_diff(b.location.line) <= 30
    };
    for group in numbered.chunk_by(are_near) {
        let path = &group[0].1.location.path;
        let shown = one_line(&sources.shown_path(path).to_string_lossy());
        let numbers = || group.iter().map(|(_, span)| span.location.line);
        let (first, last) = (numbers().min().unwrap_or(1), numbers().max().unwrap_or(1));
        let lines: Option<Vec<&str>> =
            sources.file(path).and_then(|file| (first..=last).map(|n| file.line(n)).collect());
        let Some(lines) = lines else {
            for (_, Span { location, label }) in group {
                elements.push(Origin::path(shown.clone()).line(location.line as usize).into());
                if !label.is_empty() {
                    elements.push(annotate_snippets::Level::NOTE.message(one_line(label)).into());
                }
            }
            continue;
        };
        let annotations = group.iter().map(|&(index, span)| {
            let row = (span.location.line - first) as usize;
            let start: usize = lines[..row].iter().map(|line| line.len() + 1).sum();
            let code = code_range(lines[row]);
            let kind = if index < primary { AnnotationKind::Primary } else { AnnotationKind::Context };
            let label = (!span.label.is_empty()).then(|| one_line(&span.label));
            kind.span(start + code.start..start + code.end).label(label)
        });
        let snippet = Snippet::source(lines.join("\n")).line_start(first as usize).path(shown);
        elements.push(snippet.annotations(annotations).into());
    }
    elements
}

/// With styles, which the terminal layer drops where colour is off.
pub fn render(groups: &[annotate_snippets::Group<'_>]) -> String {
    Renderer::styled().render(groups)
}
