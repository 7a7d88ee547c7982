//! Adds highlight annotations, which any viewer can show, list and remove.

use hayro_interpret::TransformExt;
use hayro_interpret::kurbo::{Point, Rect};
use lopdf::{Document, IncrementalDocument, Object, ObjectId, Stream, dictionary, text_string};

use super::{Area, Pdf, Words};
use crate::highlight::Evidence;
use crate::{Error, Result};

const YELLOW: [f64; 3] = [1.0, 0.88, 0.4];
const PRINTED: i64 = 4;

impl Pdf {
    /// The file with `evidence` highlighted, each highlight carrying `note`.
    ///
    /// They are appended as an update, so the original's bytes, and any signature over them, stay.
    pub fn annotated(&self, words: &Words, evidence: &[Evidence], note: &str) -> Result<Vec<u8>> {
        let original = self.parsed.data().as_ref();
        let previous = Document::load_mem(original).map_err(Error::damaged)?;
        if previous.is_encrypted() || previous.was_encrypted() {
            return Err(Error::Encrypted);
        }
        let pages = previous.get_pages();
        let mut update = IncrementalDocument::create_from(original.into(), previous);
        for found in evidence {
            for areas in words.areas(found.span).chunk_by(|a, b| a.page == b.page) {
                let page =
                    pages.get(&areas[0].page).ok_or_else(|| Error::damaged("a page is missing"))?;
                let corners = Vec::from_iter(areas.iter().map(|area| self.corners(area)));
                let annotation = highlight(&mut update.new_document, &corners, note);
                attach(&mut update, *page, annotation).map_err(Error::damaged)?;
            }
        }
        let mut bytes = Vec::new();
        update.save_to(&mut bytes).map_err(Error::damaged)?;
        Ok(bytes)
    }

    /// In the page's own space, and in the order that viewers expect: the top two, then the others.
    fn corners(&self, area: &Area) -> [Point; 4] {
        let page = &self.parsed.pages()[area.page as usize - 1];
        let ((width, height), [left, top, right, bottom]) = (page.render_dimensions(), area.edges);
        let own = page.initial_transform(true).to_kurbo().inverse();
        [(left, top), (right, top), (left, bottom), (right, bottom)]
            .map(|(x, y)| own * Point::new(f64::from(x * width), f64::from(y * height)))
    }
}

fn highlight(document: &mut Document, lines: &[[Point; 4]], note: &str) -> ObjectId {
    let numbers = |values: &[f64]| Vec::from_iter(values.iter().copied().map(Object::Real));
    let rects = lines.iter().map(|corners| Rect::from_points(corners[0], corners[3]));
    let all = rects.clone().reduce(|a, b| a.union(b)).unwrap_or_default();
    let bounds = numbers(&[all.x0, all.y0, all.x1, all.y1]);
    let [red, green, blue] = YELLOW;
    let fill = |rect: Rect| {
        format!("{:.2} {:.2} {:.2} {:.2} re f\n", rect.x0, rect.y0, rect.width(), rect.height())
    };
    let drawing =
        format!("/Marker gs {red} {green} {blue} rg\n{}", String::from_iter(rects.map(fill)));
    let form = dictionary! {
        "Type" => "XObject",
        "Subtype" => "Form",
        "BBox" => bounds.clone(),
        "Resources" => dictionary! { "ExtGState" => dictionary! { "Marker" => dictionary! { "BM" => "Multiply" } } },
    };
    let appearance = document.add_object(Stream::new(form, drawing.into_bytes()));
    document.add_object(dictionary! {
        "Type" => "Annot",
        "Subtype" => "Highlight",
        "Rect" => bounds,
        "QuadPoints" => numbers(&Vec::from_iter(lines.iter().flatten().flat_map(|point| [point.x, point.y]))),
        "C" => numbers(&YELLOW),
        "F" => PRINTED,
        "T" => text_string("h2s"),
        "Contents" => text_string(note),
        "AP" => dictionary! { "N" => appearance },
    })
}

fn attach(
    update: &mut IncrementalDocument,
    page: ObjectId,
    annotation: ObjectId,
) -> lopdf::Result<()> {
    update.opt_clone_object_to_new_document(page)?;
    let listed = update.new_document.get_dictionary(page)?.get(b"Annots").ok();
    let listed = match listed {
        Some(Object::Reference(id)) => update.get_prev_documents().get_object(*id).ok(),
        other => other,
    };
    let mut annotations = listed.and_then(|list| list.as_array().ok()).cloned().unwrap_or_default();
    annotations.push(annotation.into());
    update.new_document.get_dictionary_mut(page)?.set("Annots", annotations);
    Ok(())
}
