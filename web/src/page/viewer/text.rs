//! A document as headings, paragraphs, lists and tables. All of it is set as text, never as markup.

use std::ops::Range;
use std::sync::Arc;

use gloo::timers::future::TimeoutFuture;
use h2s_core::document::Kind;
use h2s_core::formats::Inline;
use h2s_core::render::pieces;
use leptos::prelude::*;
use wasm_bindgen::UnwrapThrowExt;
use web_sys::Element;

use super::Scroller;
use super::marks::Marks;
use crate::files::protocol::{Layout, Line};
use crate::page::state::{State, Task};

/// A change of marks redraws only its own section, and the browser skips those out of view.
const LINES_PER_SECTION: usize = 32;
const MOST_LINES_PER_SECTION: usize = 256;
/// How many are added at a time, so that a long document never holds the page up.
const SECTIONS_PER_STEP: usize = 6;

pub(super) fn text(
    state: State,
    layout: Arc<Layout>,
    marks: Memo<Marks>,
    scroller: Scroller,
) -> AnyView {
    let (article, task) = (NodeRef::<leptos::html::Article>::new(), Task::default());
    let sections = StoredValue::new_local(Vec::<(Range<usize>, Element, Marks)>::new());
    let shared = layout.clone();
    let redraw = move |marks: &Marks| {
        for (lines, element, drawn) in sections.write_value().iter_mut() {
            let lines = &shared.lines[lines.clone()];
            let own = marks.within(lines[0].0.cover(lines[lines.len() - 1].0).range());
            if own != *drawn || !element.has_child_nodes() {
                Painter { layout: &shared, marks: &own }.section(element, lines);
                *drawn = own;
            }
        }
        scroller.catch_up();
    };
    let again = redraw.clone();
    Effect::new(move || again(&marks.read()));
    article.on_load(move |article| {
        task.start(state, async move {
            for step in cut(&layout.lines).chunks(SECTIONS_PER_STEP) {
                let add = |lines: &Range<usize>| {
                    (lines.clone(), add(&article, "section"), Marks::default())
                };
                sections.write_value().extend(step.iter().map(add));
                redraw(&marks.read_untracked());
                TimeoutFuture::new(0).await;
            }
            Ok(())
        })
    });
    on_cleanup(move || task.stop());
    view! { <article node_ref=article aria-label="Document" /> }.into_any()
}

/// Whether two lines are of one table, list or listing.
fn are_grouped(Line(_, kind, _): &Line, Line(_, next, (is_parted, _)): &Line) -> bool {
    kind == next && (*kind == Kind::Item || (!is_parted && matches!(kind, Kind::Row | Kind::Code)))
}

fn cut(lines: &[Line]) -> Vec<Range<usize>> {
    let mut sections: Vec<Range<usize>> = Vec::new();
    for group in lines.chunk_by(are_grouped).flat_map(|group| group.chunks(MOST_LINES_PER_SECTION))
    {
        match sections.last_mut() {
            Some(last) if last.len() < LINES_PER_SECTION => last.end += group.len(),
            last => {
                let start = last.map_or(0, |last| last.end);
                sections.push(start..start + group.len());
            }
        }
    }
    sections
}

fn add(parent: &Element, tag: &str) -> Element {
    let child = document().create_element(tag).unwrap_throw();
    parent.append_child(&child).unwrap_throw();
    child
}

fn set(element: &Element, name: &str, value: &str) {
    element.set_attribute(name, value).unwrap_throw();
}

struct Painter<'a> {
    layout: &'a Layout,
    marks: &'a Marks,
}

impl Painter<'_> {
    fn section(&self, section: &Element, lines: &[Line]) {
        section.set_text_content(None);
        for group in lines.chunk_by(are_grouped) {
            let Line(span, kind, (is_parted, level)) = group[0];
            match kind {
                // The page's own title is the first level.
                Kind::Heading => {
                    self.fill(&add(section, &format!("h{}", level.clamp(1, 5) + 1)), span.range())
                }
                Kind::Prose => {
                    let paragraph = add(section, "p");
                    paragraph.set_class_name(if is_parted { "" } else { "tight" });
                    self.fill(&paragraph, span.range());
                }
                Kind::Item => self.list(&add(section, "ul"), group),
                Kind::Row => {
                    let table = add(section, "table");
                    // A wide one scrolls, also by keyboard.
                    set(&table, "tabindex", "0");
                    self.table(&add(&table, "tbody"), group);
                }
                Kind::Code => {
                    let listing = add(section, "pre");
                    for Line(span, _, (_, indent)) in group {
                        let line = add(&listing, "div");
                        line.set_text_content(Some(&" ".repeat((*indent).into())));
                        self.fill(&line, span.range());
                    }
                }
            }
        }
    }

    fn list(&self, list: &Element, items: &[Line]) {
        for Line(span, _, (_, depth)) in items {
            let (item, marks) =
                (add(list, "li"), self.layout.text[..span.start()].trim_end_matches([' ', '\t']));
            // An item without a bullet has a number of its own.
            item.set_class_name(if marks.is_empty() || marks.ends_with('\n') {
                "numbered"
            } else {
                ""
            });
            set(&item, "style", &format!("--depth:{depth}"));
            self.fill(&item, span.range());
        }
    }

    fn table(&self, body: &Element, rows: &[Line]) {
        for Line(span, ..) in rows {
            let (row, text) = (add(body, "tr"), &self.layout.text[span.range()]);
            let mut start = span.start() + usize::from(text.starts_with('|'));
            let inner = &self.layout.text[start..span.end()];
            for cell in inner.strip_suffix('|').unwrap_or(inner).split(['|', '\t']) {
                self.fill(&add(&row, "td"), start..start + cell.len());
                start += cell.len() + 1;
            }
        }
    }

    fn fill(&self, parent: &Element, range: Range<usize>) {
        for (piece, found) in pieces(range, &self.marks.spans) {
            let Some(found) = found else {
                self.style(parent, piece);
                continue;
            };
            let class = self.marks.class(found);
            let mark = add(
                parent,
                if class.starts_with("guess") || class == "heat" { "span" } else { "mark" },
            );
            mark.set_class_name(class);
            set(&mark, "data-at", &found.span.start().to_string());
            set(&mark, "title", &format!("Score {:.2}", found.score));
            set(&mark, "style", &format!("--score:{:.2}", found.score));
            self.style(&mark, piece);
        }
    }

    fn style(&self, parent: &Element, range: Range<usize>) {
        let Layout { text, styles, .. } = self.layout;
        let write = |parent: &Element, range: Range<usize>| {
            parent.append_with_str_1(&text[range]).unwrap_throw()
        };
        let mut done = range.start;
        let rest = &styles[styles.partition_point(|(span, _)| span.end() <= range.start)..];
        for (span, style) in rest.iter().take_while(|(span, _)| span.start() < range.end) {
            let styled = span.start().max(range.start)..span.end().min(range.end);
            write(parent, done..styled.start);
            done = styled.end;
            match style {
                Inline::Markup => {}
                Inline::Strong => write(&add(parent, "strong"), styled),
                Inline::Emphasis => write(&add(parent, "em"), styled),
                Inline::Code => write(&add(parent, "code"), styled),
            }
        }
        write(parent, done..range.end);
    }
}
