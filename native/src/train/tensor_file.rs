//! Writes safetensors files.

use anyhow::{Result, ensure};
use half::f16;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

/// A tensor's name, shape and values.
pub(super) type Entry<'a> = (String, Vec<usize>, &'a [f32]);

/// Refuses a value that is not finite as stored. `note` is the file's one line of metadata.
pub(super) fn serialise<'a>(
    entries: impl IntoIterator<Item = Entry<'a>>,
    in_f16: bool,
    note: [&str; 2],
) -> Result<Vec<u8>> {
    let entries = Vec::from_iter(entries);
    let narrowed = |values: &[f32]| {
        Vec::from_iter(values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()))
    };
    let halves =
        Vec::from_iter(entries.iter().map(|(.., values)| in_f16.then(|| narrowed(values))));
    let largest = if in_f16 { f16::MAX.to_f32() } else { f32::MAX };
    let mut views = Vec::new();
    for ((name, shape, values), halves) in entries.into_iter().zip(&halves) {
        ensure!(
            values.iter().all(|value| value.abs() <= largest),
            "`{name}` is no longer finite, and was not saved"
        );
        let (dtype, bytes) = match halves {
            Some(bytes) => (Dtype::F16, bytes.as_slice()),
            None => (Dtype::F32, bytemuck::cast_slice(values)),
        };
        views.push((name, TensorView::new(dtype, shape, bytes)?));
    }
    Ok(safetensors::serialize(views, Some([(note[0].into(), note[1].into())].into()))?)
}
