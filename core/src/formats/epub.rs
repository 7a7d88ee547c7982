//! EPUB: the chapters in the order of the spine.

use std::collections::{HashMap, HashSet};

use super::archive::{Archive, attribute, named, parse, resolve};
use super::html::{self, Scope};
use super::writer::Writer;
use crate::{Error, Result};

pub(super) const CONTAINER: &str = "META-INF/container.xml";

pub(super) fn read(archive: &mut Archive, writer: &mut Writer) -> Result<()> {
    let package_path = paths(&archive.text(CONTAINER)?, "rootfile", "full-path")?
        .into_iter()
        .next()
        .ok_or_else(|| Error::damaged("it names no package"))?;
    // Books without DRM list their obfuscated fonts here too.
    let locks = archive.optional_text("META-INF/encryption.xml")?;
    let locked: HashSet<_> = paths(&locks, "CipherReference", "URI")?.into_iter().collect();
    let package = archive.text(&package_path)?;
    let package = parse(&package)?;
    let chapters: HashMap<_, _> = named(package.descendants(), "item")
        .filter(|&item| attribute(item, "media-type").is_some_and(|kind| kind.contains("html")))
        .filter_map(|item| attribute(item, "id").zip(attribute(item, "href")))
        .collect();
    for entry in named(package.descendants(), "itemref") {
        let Some(url) = attribute(entry, "idref").and_then(|id| chapters.get(id)) else { continue };
        let path = resolve(&package_path, url);
        if locked.contains(&path) {
            return Err(Error::Encrypted);
        }
        html::read(&html::decode(&archive.bytes(&path)?)?, Scope::Chapter, writer)?;
    }
    Ok(())
}

fn paths(xml: &str, element: &'static str, name: &str) -> Result<Vec<String>> {
    let parsed = parse(xml)?;
    let urls = named(parsed.descendants(), element).filter_map(|node| attribute(node, name));
    Ok(urls.map(|url| resolve("", url)).collect())
}
