//! What the web pages share: the document with its style and script, and a timeline that zooms.

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// Forbids all network access, as a second defence behind the escaping of names.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// A page that needs no other file.
pub fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (body)
                footer { "Made by cargo cuda " (env!("CARGO_PKG_VERSION")) }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

/// One row of a timeline.
pub struct Lane {
    pub label: String,
    /// Whether it holds a graph, which needs more height than marks do.
    pub is_graph: bool,
    pub content: Markup,
}

/// Lanes that span `total_ns` under one axis, with `notes` below them.
pub fn timeline(total_ns: u64, lanes: &[Lane], notes: Markup) -> Markup {
    html! {
        section.timeline data-ns=(total_ns) {
            h2 {
                "Timeline"
                label.dim { "zoom " input type="range" min="0" max="10" step="0.1" value="0"; }
            }
            div.frame {
                div.labels { div {} @for lane in lanes { div.graph[lane.is_graph] { (lane.label) } } }
                div.scroller { div.lanes {
                    div.axis {}
                    @for lane in lanes { div.graph[lane.is_graph] { (lane.content) } }
                } }
            }
            (notes)
        }
    }
}
