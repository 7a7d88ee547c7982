//! DOCX, as it would read with every tracked change accepted. A note follows its paragraph.

use std::collections::HashMap;

use roxmltree::Node;

use super::archive::{Archive, attribute, by_id, child, named, parse, resolve, value};
use super::numbering::{LEVELS, Numbering, number, spell};
use super::writer::{Writer, raised};
use crate::{Error, Result};

/// Deleted text, a second copy of a drawing, a reading aid, and properties.
const UNREAD: [&str; 7] = ["del", "moveFrom", "Fallback", "rt", "pPr", "rPr", "sdtPr"];
const LONGEST_STYLE_CHAIN: usize = 16;

type Element<'a> = Node<'a, 'a>;

pub(super) fn read(archive: &mut Archive, writer: &mut Writer) -> Result<()> {
    let relations = archive.optional_text("_rels/.rels")?;
    let relations = parse(&relations)?;
    let path = named(relations.descendants(), "Relationship")
        .find(|&node| attribute(node, "Type").is_some_and(|kind| kind.ends_with("/officeDocument")))
        .and_then(|node| Some(resolve("", attribute(node, "Target")?)))
        .ok_or(Error::OtherArchive)?;
    let mut texts = vec![archive.text(&path)?];
    for part in ["styles.xml", "numbering.xml", "footnotes.xml", "endnotes.xml"] {
        texts.push(archive.optional_text(&resolve(&path, part))?);
    }
    let parts = texts.iter().map(|text| parse(text)).collect::<Result<Vec<_>>>()?;
    let [document, styles, numbering, footnotes, endnotes] =
        std::array::from_fn(|nth| parts[nth].root_element());
    let mut reader = Reader {
        styles: by_id(styles, "styleId"),
        numbering: Numbering::new(numbering),
        notes: [footnotes, endnotes].map(|notes| (by_id(notes, "id"), 0)),
        text: String::new(),
        asides: Vec::new(),
        writer,
    };
    reader.blocks(child(document, &["body"]).ok_or(Error::OtherArchive)?)
}

struct Reader<'a, 'w> {
    styles: HashMap<&'a str, Element<'a>>,
    numbering: Numbering<'a>,
    /// The footnotes and the endnotes that are still to be read, each with how many have been.
    notes: [(HashMap<&'a str, Element<'a>>, usize); 2],
    text: String,
    /// Notes and text boxes that wait for the end of their paragraph, each with its label.
    asides: Vec<(String, Element<'a>)>,
    writer: &'w mut Writer,
}

impl<'a> Reader<'a, '_> {
    fn blocks(&mut self, parent: Element<'a>) -> Result<()> {
        for node in parent.children().filter(|&node| is_read(node)) {
            match node.tag_name().name() {
                "p" => self.paragraph(node)?,
                "tr" if !is_layout(node) => self.row(node)?,
                "tbl" => self.blocks(node).map(|()| self.writer.close())?,
                _ => self.blocks(node)?,
            }
        }
        Ok(())
    }

    fn paragraph(&mut self, node: Element<'a>) -> Result<()> {
        self.inline(node);
        let is_mark_deleted = child(node, &["pPr", "rPr", "del"]).is_some();
        if is_mark_deleted
            && node.next_sibling_element().is_some_and(|next| next.tag_name().name() == "p")
        {
            return Ok(());
        }
        let text = std::mem::take(&mut self.text);
        let (depth, label) = self.label(node).unzip();
        let label = label.flatten();
        match (self.heading_level(node), depth) {
            (Some(level), _) if !text.trim().is_empty() => {
                self.writer.heading(level, &format!("{} {text}", label.unwrap_or_default()))?
            }
            (_, Some(depth)) => self.writer.item(depth, label.as_deref(), &text)?,
            _ => self.writer.paragraph(&text)?,
        }
        self.write_asides()
    }

    fn row(&mut self, row: Element<'a>) -> Result<()> {
        let mut cells = Vec::new();
        for cell in named(row.descendants(), "tc") {
            self.inline(cell);
            cells.push(std::mem::take(&mut self.text));
        }
        self.writer.row(&cells)?;
        self.write_asides()
    }

    fn write_asides(&mut self) -> Result<()> {
        for (label, aside) in std::mem::take(&mut self.asides) {
            self.text = label + " ";
            self.blocks(aside)?;
            self.text.clear();
        }
        Ok(())
    }

    fn inline(&mut self, parent: Element<'a>) {
        for node in parent.children().filter(|&node| is_read(node)) {
            match node.tag_name().name() {
                "t" if value(parent, &["rPr", "vertAlign"]) == Some("superscript") => {
                    self.text += &raised(node.text().unwrap_or_default())
                }
                "t" => self.text += node.text().unwrap_or_default(),
                "tab" | "ptab" => self.text.push(' '),
                "br" | "cr" => self.text.push('\n'),
                "noBreakHyphen" => self.text.push('-'),
                "footnoteReference" => self.cite(node, 0, |nth| raised(&nth.to_string())),
                "endnoteReference" => {
                    self.cite(node, 1, |nth| format!(" [{}]", spell(nth, "lowerRoman")))
                }
                "txbxContent" => self.asides.push((String::new(), node)),
                "p" => {
                    let label = self.label(node).and_then(|(_, label)| label);
                    self.text += &format!("\n\n{} ", label.unwrap_or_default());
                    self.inline(node);
                }
                _ => self.inline(node),
            }
        }
    }

    fn cite(&mut self, reference: Element<'a>, sort: usize, label: fn(usize) -> String) {
        let (notes, count) = &mut self.notes[sort];
        // Notes that cited notes could lead on without end.
        let is_in_body = named(reference.ancestors(), "body").next().is_some();
        if let Some(note) =
            attribute(reference, "id").filter(|_| is_in_body).and_then(|id| notes.remove(id))
        {
            *count += 1;
            self.text += &label(*count);
            self.asides.push((label(*count), note));
        }
    }

    /// The paragraph, its style, and the styles that this is based on.
    fn lineage(&self, paragraph: Element<'a>) -> impl Iterator<Item = Element<'a>> {
        let parent = |&node: &Element<'a>| {
            let id = value(node, &["pPr", "pStyle"]).or_else(|| value(node, &["basedOn"]))?;
            self.styles.get(id).copied()
        };
        std::iter::successors(Some(paragraph), parent).take(LONGEST_STYLE_CHAIN)
    }

    fn heading_level(&self, paragraph: Element<'a>) -> Option<usize> {
        let level = self.lineage(paragraph).find_map(|node| {
            let name = value(node, &["name"]).unwrap_or_default().to_lowercase();
            let outline = number(value(node, &["pPr", "outlineLvl"])).map(|level| level + 1);
            outline.or(number(name.strip_prefix("heading "))).or((name == "title").then_some(1))
        });
        // Contracts give heading styles to whole clauses, for the sake of their numbers.
        let length: usize =
            named(paragraph.descendants(), "t").filter_map(|run| run.text()).map(str::len).sum();
        level.filter(|&level| level <= LEVELS && length <= super::LONGEST_HEADING_BYTES)
    }

    /// Counts a list's paragraph, and gives its depth and its label.
    fn label(&mut self, paragraph: Element<'a>) -> Option<(usize, Option<String>)> {
        let [id, depth] = ["numId", "ilvl"].map(|name| {
            self.lineage(paragraph).find_map(|node| value(node, &["pPr", "numPr", name]))
        });
        let (id, depth) = (id.filter(|&id| id != "0")?, number(depth).unwrap_or(0).min(LEVELS - 1));
        Some((depth, self.numbering.next(id, depth)))
    }
}

fn is_read(node: Node) -> bool {
    let is_hidden = child(node, &["rPr", "vanish"])
        .is_some_and(|flag| !matches!(attribute(flag, "val"), Some("0" | "false" | "off")));
    node.is_element()
        && !UNREAD.contains(&node.tag_name().name())
        && !is_hidden
        && child(node, &["trPr", "del"]).is_none()
        && value(node, &["sdtPr", "docPartObj", "docPartGallery"]) != Some("Table of Contents")
}

fn is_layout(row: Node) -> bool {
    named(row.descendants(), "tbl").next().is_some()
}
