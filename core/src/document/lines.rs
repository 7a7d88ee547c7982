//! What each line is, judged from its own Markdown marks.

/// A line's part in the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Blank,
    /// `===` or `---`, which makes a heading of a lone line above it.
    Underline,
    /// A fence, a table's divider or another rule: layout with nothing to read.
    Rule,
    Heading,
    Row,
    Code,
    /// The first line of a bulleted item.
    Bullet,
    /// A line that opens like `3.`, `4.2` or `(a)`: an item, unless wrapping put the label there.
    Labelled,
    Plain,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Line<'a> {
    pub shape: Shape,
    /// The line without indentation, quote marks, bullet or heading marks.
    pub content: &'a str,
}

pub(super) fn classify(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut open_fence: Option<&str> = None;
    split(text).map(move |line| {
        let content = unquote(trim(line));
        let (shape, content) = match (open_fence, fence(content)) {
            _ if content.is_empty() => (Shape::Blank, content),
            (Some(open), Some(close)) if close == content && close.starts_with(open) => {
                open_fence = None;
                (Shape::Rule, content)
            }
            (Some(_), _) => (Shape::Code, content),
            (None, Some(open)) => {
                open_fence = Some(open);
                (Shape::Rule, content)
            }
            (None, None) => shape(content),
        };
        Line { shape, content }
    })
}

/// Lines end at LF, CRLF, a lone CR, a form feed or a Unicode separator.
fn split(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split(['\r', '\x0c', '\u{85}', '\u{2028}', '\u{2029}']))
}

fn trim(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || is_invisible(c))
}

/// Characters that editors leave behind and readers never see.
pub(crate) fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}')
        || (c.is_control() && !c.is_whitespace())
}

fn unquote(line: &str) -> &str {
    let rest = line.trim_start_matches(['>', ' ']);
    let is_quote = rest.is_empty() || line[..line.len() - rest.len()].ends_with(' ');
    if is_quote { trim(rest) } else { line }
}

/// The run of backticks or tildes that opens or closes fenced code.
fn fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let (run, info) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (run.len() >= 3 && !info.contains(mark)).then_some(run)
}

fn shape(line: &str) -> (Shape, &str) {
    let made_of = |marks: &str| line.len() >= 3 && line.chars().all(|c| marks.contains(c));
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    if made_of("=") || made_of("-") {
        (Shape::Underline, line)
    } else if made_of("-=*_|:+ \t") {
        (Shape::Rule, line)
    } else if first.len() <= 6 && first.bytes().all(|b| b == b'#') && !rest.is_empty() {
        let title = rest.trim_end_matches('#');
        (Shape::Heading, trim(if title.ends_with(' ') { title } else { rest }))
    } else if matches!(first, "-" | "*" | "+" | "•" | "◦" | "▪" | "●") && !rest.is_empty() {
        (Shape::Bullet, trim(rest))
    } else if is_row(line, if is_label(first) { rest } else { line }) {
        (Shape::Row, line)
    } else if is_label(first) && !rest.is_empty() {
        (Shape::Labelled, line)
    } else {
        (Shape::Plain, line)
    }
}

fn is_row(line: &str, after_label: &str) -> bool {
    // A long line that ends like a sentence is prose with a stray bar or tab in it.
    let is_prose = line.len() > 160 && line.ends_with('.');
    line.starts_with('|') || (!is_prose && (line.contains(" | ") || after_label.contains('\t')))
}

/// Whether `word` numbers a clause or an item: `3.`, `4.2`, `b)`, `(iv)`.
pub(crate) fn is_label(word: &str) -> bool {
    let bare = word.trim_start_matches('(').trim_end_matches(['.', ')']);
    let is_closed = word.ends_with(['.', ')']);
    let is_number = |part: &str| (1..=3).contains(&part.len()) && part.parse::<u16>().is_ok();
    if bare.split('.').all(is_number) {
        return is_closed || bare.contains('.');
    }
    let is_letter = bare.len() == 1 && bare.bytes().all(|b| b.is_ascii_alphabetic());
    let is_roman = (1..=4).contains(&bare.len()) && bare.chars().all(|c| "ivxIVX".contains(c));
    is_closed && (is_letter || is_roman)
}
