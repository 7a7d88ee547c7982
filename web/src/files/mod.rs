//! The worker that reads one file, and draws and annotates it if it is a PDF.
//!
//! Each file has its own, so one that exhausts it takes nothing else down, and closing frees all.

mod layout;
pub(crate) mod protocol;

use std::cell::OnceCell;

use anyhow::{Context, Result};
use gloo::timers::future::TimeoutFuture;
use h2s_core::document::{Document, Extract};
use h2s_core::formats::pdf::{Pdf, Words};
use h2s_core::formats::{self, Format};
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache};
use js_sys::Date;
use web_sys::ImageData;

use self::protocol::{Request, Update};
use crate::link::{self, Caller, Opaque, js_error, read_blob};

/// How long the text is read before a page may be drawn.
const STINT_MILLISECONDS: f64 = 40.0;
const MOST_PIXELS_ACROSS: f32 = 4096.0;

#[derive(Default)]
struct File {
    pdf: OnceCell<(&'static Pdf, RenderCache<'static>)>,
    words: OnceCell<Words>,
}

/// Serves whoever started this worker.
pub fn start() {
    console_error_panic_hook::set_once();
    let file = File::default();
    link::serve(async move |request, caller| file.handle(request, caller).await);
}

impl File {
    async fn handle(&self, request: Request, caller: Caller) -> Result<()> {
        let pdf = || self.pdf.get().context("the file is not a PDF");
        let words = || self.words.get().context("the PDF has not been read");
        match request {
            Request::Read { name, file } => {
                self.read(&name, read_blob(&file).await?.into(), caller).await?
            }
            Request::Draw { page, width } => {
                // Lets in the news that the page has already been scrolled past.
                TimeoutFuture::new(0).await;
                caller.send(&draw(pdf()?, page, width)?);
            }
            Request::Areas(spans) => {
                let words = words()?;
                caller.send(&Vec::from_iter(spans.into_iter().map(|span| words.areas(span))));
            }
            Request::Annotate { evidence, note } => caller
                .send(&serde_bytes::Bytes::new(&pdf()?.0.annotated(words()?, &evidence, &note)?)),
        }
        Ok(())
    }

    async fn read(&self, name: &str, bytes: bytes::Bytes, caller: Caller) -> Result<()> {
        let format = Format::of(name, &bytes);
        let extract = if format == Format::Pdf {
            self.read_pdf(bytes.clone(), caller).await?
        } else {
            formats::read(name, bytes.clone())?
        };
        let (key, for_engine) = (blake3::hash(&bytes).to_hex()[..32].into(), Opaque::of(&extract));
        let layout = layout::of(&Document::from_extract(extract)?, format == Format::Markdown);
        caller.send(&Update::Read { key, layout, extract: for_engine });
        Ok(())
    }

    async fn read_pdf(&self, bytes: bytes::Bytes, caller: Caller) -> Result<Extract> {
        // It lives as long as the worker, and hayro's caches borrow it.
        let pdf: &'static Pdf = Box::leak(Box::new(Pdf::open(bytes)?));
        self.pdf.get_or_init(|| (pdf, RenderCache::default()));
        caller.send(&Update::Pages(pdf.sizes()));
        let (mut reading, mut rested) = (pdf.reading(), Date::now());
        while let Some(page) = reading.step()? {
            if Date::now() - rested > STINT_MILLISECONDS {
                caller.send(&Update::Reading(page));
                TimeoutFuture::new(0).await;
                rested = Date::now();
            }
        }
        let (extract, words) = reading.finish()?;
        self.words.get_or_init(|| words);
        Ok(extract)
    }
}

fn draw(
    (pdf, cache): &(&'static Pdf, RenderCache<'static>),
    page: usize,
    width: f32,
) -> Result<Opaque> {
    let page = pdf.parsed().pages().get(page - 1).context("there is no such page")?;
    let (across, down) = page.render_dimensions();
    let scale = (width / across).min(MOST_PIXELS_ACROSS / across.max(down));
    let settings = PixmapSettings { x_scale: scale, y_scale: scale, bg_color: WHITE };
    let pixels = hayro::render(page, cache, &Default::default(), &Default::default(), &settings);
    let copy = js_sys::Uint8ClampedArray::from(pixels.data_as_u8_slice());
    Ok(Opaque(
        ImageData::new_with_js_u8_clamped_array(&copy, pixels.width().into())
            .map_err(js_error)?
            .into(),
    ))
}
