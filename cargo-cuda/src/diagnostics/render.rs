//! A message as rustc prints it.

use annotate_snippets::{AnnotationKind, Group, Origin, Renderer, Snippet};

use super::locate::{Located, Span};
use super::message::Level;
use crate::ui::plain;

fn level(level: Level) -> annotate_snippets::Level<'static> {
    match level {
        Level::Error => annotate_snippets::Level::ERROR,
        Level::Warning => annotate_snippets::Level::WARNING,
        Level::Note => annotate_snippets::Level::NOTE,
        Level::Help => annotate_snippets::Level::HELP,
    }
}

impl Located<'_> {
    /// With styles. The long form ends in a line break, which sets it apart from the next message.
    pub fn render(&self, is_short: bool) -> String {
        let mut groups = vec![self.group(true)];
        for child in &self.children {
            match groups.pop_if(|_| child.span.is_none()) {
                Some(last) => {
                    groups.push(last.element(level(child.diagnostic.level).message(plain(&child.diagnostic.message))))
                }
                None => groups.push(child.group(false)),
            }
        }
        Renderer::styled().short_message(is_short).render(&groups) + if is_short { "" } else { "\n" }
    }

    fn group(&self, is_primary: bool) -> Group<'_> {
        let (level, message) = (level(self.diagnostic.level), plain(&self.diagnostic.message));
        let mut title = if is_primary { level.primary_title(message) } else { level.secondary_title(message) };
        if let Some(code) = self.diagnostic.code.as_ref().filter(|_| is_primary) {
            title = title.id(plain(code));
        }
        let group = Group::with_title(title);
        match &self.span {
            None => group,
            Some(Span { path, line, text: None, .. }) => group.element(Origin::path(plain(path)).line(*line as usize)),
            Some(Span { path, line, text: Some(text), range, .. }) => {
                let snippet = Snippet::source(text).line_start(*line as usize).path(plain(path));
                group.element(snippet.annotation(AnnotationKind::Primary.span(range.clone())))
            }
        }
    }
}
