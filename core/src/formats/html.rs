//! HTML: the text that a page is about, without its navigation.

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use html5ever::tendril::TendrilSink;
use regex::Regex;
use scraper::{ElementRef, Html, HtmlTreeSink, Node};

use super::writer::{Writer, raised};
use crate::pattern::fixed;
use crate::{Error, Result};

const UNREAD: &str = "head script style template noscript svg canvas iframe object audio video nav \
    menu select textarea button dialog del rt rp annotation annotation-xml";
const UNREAD_ROLES: &str =
    "navigation banner contentinfo search menu menubar toolbar doc-toc doc-pagebreak pagebreak toc";
/// Parts of a class or an id that make an element navigation, if it is mostly links.
const NAVIGATION_HINTS: &str = "nav navbar navbox navigation menu dropdown toolbar breadcrumb \
    breadcrumbs sidebar toc footer share social pagination editsection skip jump backlink catlinks";
const BLOCKS: &str = "address article aside blockquote body caption center dd details div dl dt \
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main ol p pre \
    section summary table td th tr ul";
/// The standard has a page declare its encoding within this many bytes.
const DECLARATION_BYTES: usize = 1024;
/// As in browsers, what lies deeper is read without its structure.
const DEEPEST: usize = 256;
/// Parsing a tag takes time in proportion to its depth, so past this a file is refused.
const DEEPEST_PARSED: usize = 5_000;
const PARSED_BYTES: usize = 16 << 10;

static CHARSET: LazyLock<Regex> =
    LazyLock::new(|| fixed(r#"(?i)<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)"#));
/// XHTML may close these at once, which in HTML would swallow the rest of the file.
static SELF_CLOSED: LazyLock<Regex> = LazyLock::new(|| {
    fixed(r"<(title|script|style|a|span|div|p|textarea|iframe|audio|video|object)(\s[^<>]*)?/>")
});

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// A site's page, with the site's own furniture around its text.
    Page,
    /// A book's chapter, all of which is text.
    Chapter,
}

/// In the encoding that the file declares.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_BYTES)]);
    let declared =
        CHARSET.captures(&start).and_then(|found| Encoding::for_label(found[1].as_bytes()));
    match declared.map_or(UTF_8, Encoding::output_encoding).decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text),
        _ => Err(Error::NotText),
    }
}

pub(super) fn read(source: &str, scope: Scope, writer: &mut Writer) -> Result<()> {
    let page = parse(&SELF_CLOSED.replace_all(source, "<$1$2></$1>"))?;
    let is_main = |element: &ElementRef| {
        (element.value().name() == "main" || element.attr("role") == Some("main"))
            && element.attr("hidden").is_none()
            && letters(*element) > 0
    };
    let main =
        page.root_element().descendent_elements().find(is_main).filter(|_| scope == Scope::Page);
    let mut reader = Reader { writer, text: String::new(), item: None };
    let context =
        Context { is_content: scope == Scope::Chapter || main.is_some(), ..Default::default() };
    reader.children(main.unwrap_or(page.root_element()), context)?;
    reader.flush()
}

fn parse(mut source: &str) -> Result<Html> {
    let mut parser =
        html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    while !source.is_empty() {
        let (part, rest) = source.split_at(source.ceil_char_boundary(PARSED_BYTES));
        parser.process(part.into());
        source = rest;
        let page = parser.tokenizer.sink.sink.0.borrow();
        if page
            .tree
            .nodes()
            .next_back()
            .is_some_and(|last| last.ancestors().nth(DEEPEST_PARSED).is_some())
        {
            return Err(Error::damaged("its elements are nested too deeply"));
        }
    }
    Ok(parser.finish())
}

#[derive(Clone, Copy, Default)]
struct Context {
    depth: usize,
    lists: usize,
    /// Within an article, whose header, footer and asides are its own.
    is_content: bool,
    /// Within a heading, a cell or a listing, which is one block whatever it holds.
    is_flat: bool,
    is_preformatted: bool,
    is_table: bool,
}

struct Reader<'w> {
    writer: &'w mut Writer,
    text: String,
    /// The depth and the label of the list item that the text will begin.
    item: Option<(usize, Option<String>)>,
}

impl Reader<'_> {
    fn flush(&mut self) -> Result<()> {
        let text = std::mem::take(&mut self.text);
        match self.item.take_if(|_| !text.trim().is_empty()) {
            Some((depth, label)) => self.writer.item(depth, label.as_deref(), &text),
            None => self.writer.paragraph(&text),
        }
    }

    fn children(&mut self, parent: ElementRef, context: Context) -> Result<()> {
        let number =
            |element: ElementRef, name| element.attr(name)?.parse::<i32>().ok().map(i64::from);
        let mut count = number(parent, "start").unwrap_or(1) - 1;
        for node in parent.children() {
            match (node.value(), ElementRef::wrap(node)) {
                (Node::Text(text), _) if context.is_preformatted => self.text += text,
                (Node::Text(text), _) => self.text += &text.replace(['\n', '\r'], " "),
                (_, Some(element)) if is_read(element, context) => {
                    if element.value().name() == "li" && !context.is_flat {
                        self.flush()?;
                        count = number(element, "value").unwrap_or(count + 1);
                        let label = (parent.value().name() == "ol").then(|| format!("{count}."));
                        self.item = Some((context.lists.saturating_sub(1), label));
                    }
                    self.element(element, Context { depth: context.depth + 1, ..context })?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn flat(&mut self, element: ElementRef, context: Context) -> Result<String> {
        self.flush()?;
        self.children(element, Context { is_flat: true, ..context })?;
        Ok(std::mem::take(&mut self.text))
    }

    fn element(&mut self, element: ElementRef, mut context: Context) -> Result<()> {
        let name = element.value().name();
        match name {
            _ if context.depth > DEEPEST => self.text.extend(element.text()),
            "br" => self.text.push('\n'),
            "sup" => self.text += &raised(&String::from_iter(element.text())),
            _ if !is_among(BLOCKS, name) => self.children(element, context)?,
            _ if context.is_flat => {
                self.text.push('\n');
                self.children(element, context)?;
                self.text.push('\n');
            }
            _ if let Some(level) = heading_level(name) => {
                let text = self.flat(element, context)?;
                self.writer.heading(level, &text)?;
            }
            "pre" => {
                let text = self.flat(element, Context { is_preformatted: true, ..context })?;
                self.writer.code(&text)?;
                self.writer.close();
            }
            "tr" if context.is_table => {
                let cells = element.child_elements().filter(|&cell| is_read(cell, context));
                let cells: Vec<_> =
                    cells.map(|cell| self.flat(cell, context)).collect::<Result<_>>()?;
                self.writer.row(&cells)?;
            }
            _ => {
                self.flush()?;
                match name {
                    "ul" | "ol" => context.lists += 1,
                    "article" | "section" => context.is_content = true,
                    "table" => context.is_table = !is_layout(element),
                    _ => {}
                }
                self.children(element, context)?;
                self.flush()?;
                match name {
                    "li" => self.item = None,
                    "table" => self.writer.close(),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

fn is_read(element: ElementRef, context: Context) -> bool {
    let name = element.value().name();
    let words = |names: [&'static str; 2]| {
        let values = names.into_iter().filter_map(move |name| element.attr(name));
        values.flat_map(str::split_whitespace)
    };
    let style = element.attr("style").unwrap_or_default().replace(' ', "").to_ascii_lowercase();
    let is_hidden = element.attr("hidden").is_some_and(|how| how != "until-found")
        || element.attr("aria-hidden") == Some("true")
        || style.contains("display:none")
        || style.contains("visibility:hidden");
    let is_furniture = !context.is_content && matches!(name, "header" | "footer" | "aside");
    let is_hinted = || {
        let mut parts = words(["class", "id"]).flat_map(|word| word.split(['-', '_']));
        !matches!(name, "html" | "body") && parts.any(|part| is_among(NAVIGATION_HINTS, part))
    };
    let is_links = (name == "sup" || is_furniture || is_hinted()) && is_mostly_links(element);
    !(is_hidden
        || is_links
        // A heading that folds its section has its text in a button.
        || (is_among(UNREAD, name) && !(name == "button" && context.is_flat && !context.is_preformatted))
        || (is_furniture && name == "footer")
        || words(["role", "epub:type"]).any(|role| is_among(UNREAD_ROLES, role)))
}

fn is_mostly_links(element: ElementRef) -> bool {
    let is_link = |link: &ElementRef| link.value().name() == "a" && link.attr("href").is_some();
    let linked: usize = element.descendent_elements().filter(is_link).map(letters).sum();
    2 * linked > letters(element)
}

fn letters(element: ElementRef) -> usize {
    element.text().flat_map(str::chars).filter(|c| c.is_alphanumeric()).count()
}

fn is_layout(table: ElementRef) -> bool {
    let mut inner = table.descendent_elements().skip(1).map(|element| element.value().name());
    table.attr("role") == Some("presentation")
        || inner.any(|name| name == "table" || heading_level(name).is_some())
}

fn heading_level(name: &str) -> Option<usize> {
    name.strip_prefix('h')?.parse().ok()
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}
