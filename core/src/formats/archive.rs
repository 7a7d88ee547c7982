//! The ZIP of XML parts that DOCX and EPUB both are.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use quick_xml::events::Event;
use roxmltree::{Node, ParsingOptions};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::document::decode_text;
use crate::{Error, Result, limits};

const DEEPEST: i32 = 200;

pub(super) struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// How much more may be unpacked.
    room: u64,
}

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(Error::damaged)?;
        Ok(Self { zip, room: limits::FILE_BYTES as u64 })
    }

    pub fn has(&self, path: &str) -> bool {
        self.zip.index_for_name(path).is_some()
    }

    pub fn bytes(&mut self, path: &str) -> Result<Vec<u8>> {
        let part = self.zip.by_name(path).map_err(|error| match error {
            ZipError::FileNotFound => Error::damaged(format_args!("{path} is missing")),
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => Error::Encrypted,
            other => Error::damaged(other),
        })?;
        let size = part.size();
        self.room =
            self.room.checked_sub(size).ok_or(Error::UnpacksTooLarge(limits::FILE_BYTES))?;
        let mut bytes = Vec::new();
        part.take(size + 1).read_to_end(&mut bytes).map_err(Error::damaged)?;
        if bytes.len() as u64 > size {
            return Err(Error::damaged(format_args!("{path} is larger than it claims")));
        }
        Ok(bytes)
    }

    pub fn text(&mut self, path: &str) -> Result<String> {
        Ok(decode_text(&self.bytes(path)?)?.into_owned())
    }

    /// A part that may be left out reads as one empty element.
    pub fn optional_text(&mut self, path: &str) -> Result<String> {
        if self.has(path) { self.text(path) } else { Ok("<none/>".into()) }
    }
}

pub(super) fn parse(xml: &str) -> Result<roxmltree::Document<'_>> {
    // The parser and the readers recurse, so deep nesting would overflow the stack.
    let (mut events, mut depth) = (quick_xml::Reader::from_str(xml), 0);
    loop {
        match events.read_event().map_err(Error::damaged)? {
            Event::Start(_) if depth < DEEPEST => depth += 1,
            Event::Start(_) => return Err(Error::damaged("its XML is nested too deeply")),
            Event::DocType(_) if xml.contains("<!ENTITY") => {
                return Err(Error::damaged("its XML defines entities"));
            }
            Event::End(_) => depth -= 1,
            Event::Eof => break,
            _ => {}
        }
    }
    let options = ParsingOptions { allow_dtd: true, ..Default::default() };
    roxmltree::Document::parse_with_options(xml, options).map_err(Error::damaged)
}

/// Elements and attributes go by their local names, which the editions of a format share.
pub(super) fn named<'a, 'x>(
    nodes: impl Iterator<Item = Node<'a, 'x>>,
    name: &'static str,
) -> impl Iterator<Item = Node<'a, 'x>>
where
    'x: 'a,
{
    nodes.filter(move |node| node.tag_name().name() == name)
}

/// The element at the end of a path of children.
pub(super) fn child<'a, 'x>(node: Node<'a, 'x>, path: &[&'static str]) -> Option<Node<'a, 'x>> {
    path.iter().try_fold(node, |node, name| named(node.children(), name).next())
}

pub(super) fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes().find(|attribute| attribute.name() == name).map(|found| found.value())
}

/// The children that have the attribute `id`, by its value.
pub(super) fn by_id<'a>(parent: Node<'a, 'a>, id: &str) -> HashMap<&'a str, Node<'a, 'a>> {
    parent.children().filter_map(|node| Some((attribute(node, id)?, node))).collect()
}

/// The `val` of [`child`].
pub(super) fn value<'a>(node: Node<'a, '_>, path: &[&'static str]) -> Option<&'a str> {
    attribute(child(node, path)?, "val")
}

/// The path of the part that a relative URL in the part `from` names.
pub(super) fn resolve(from: &str, url: &str) -> String {
    let mut path = Vec::from_iter(from.split('/'));
    path.pop();
    for step in url.split('#').next().unwrap_or_default().split('/') {
        match step {
            "" => path.clear(),
            "." => {}
            ".." => drop(path.pop()),
            step => path.push(step),
        }
    }
    percent_encoding::percent_decode_str(&path.join("/")).decode_utf8_lossy().into_owned()
}
