//! Measures compressed streams before hayro unpacks them, which it does without a bound.

use std::io::Read;

use hayro_interpret::hayro_syntax::object::{Name, Object};
use hayro_interpret::hayro_syntax::{Filter, Pdf};

use crate::{Error, Result, limits};

const MOST_LAYERS: usize = 8;

pub(super) fn check(pdf: &Pdf) -> Result<()> {
    let mut total = 0;
    for object in pdf.objects() {
        let Object::Stream(stream) = object else { continue };
        if stream.dict().get::<Name>(b"Subtype").is_some_and(|kind| kind.as_ref() == b"Image") {
            continue;
        }
        let (packed, filters) = (stream.raw_data(), stream.filters());
        let layers = filters.iter().take_while(|filter| matches!(filter, Filter::FlateDecode));
        let mut reader: Box<dyn Read> = Box::new(&packed[..]);
        for _ in layers.take(MOST_LAYERS) {
            reader = Box::new(flate2::read::ZlibDecoder::new(reader));
        }
        let mut bounded = reader.take(limits::FILE_BYTES as u64);
        // What is damaged counts as far as it goes.
        std::io::copy(&mut bounded, &mut std::io::sink()).ok();
        total += limits::FILE_BYTES - bounded.limit() as usize;
        if bounded.limit() == 0 {
            return Err(Error::UnpacksTooLarge(limits::FILE_BYTES));
        } else if total > limits::PDF_STREAM_BYTES {
            return Err(Error::UnpacksTooLarge(limits::PDF_STREAM_BYTES));
        }
    }
    Ok(())
}
