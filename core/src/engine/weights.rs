//! Parameters as they are stored, before an engine lays them out its own way.

use std::sync::Arc;

use bytes::Bytes;
use half::{bf16, f16};
use rayon::prelude::*;

use super::simd::{ROUNDER, vectorised};

/// Columns that share a scale in [`Encoding::Grouped`].
pub const GROUP: usize = 32;

/// The size of a grouped weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bits {
    /// A byte, less 128.
    Eight = 8,
    /// A nibble, less 8. Four bytes hold four columns in their low nibbles and the next four in
    /// their high ones, so that one mask or shift unpacks four.
    Four = 4,
}

impl Bits {
    /// The stored value of zero.
    pub fn zero(self) -> u8 {
        1 << (self as u8 - 1)
    }
}

/// How each value of [`Weights`] is stored. All are little-endian.
#[derive(Clone, Debug)]
pub enum Encoding {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an f32.
    Bf16,
    /// Signed bytes in −127..=127, times their row's scale.
    Int8(Arc<[f32]>),
    /// Small integers times a scale for each [`GROUP`] of columns. The CPU then quantises
    /// activations by group too, which outliers among them call for.
    Grouped(Bits, Arc<[bf16]>),
}

impl Encoding {
    fn row_bytes(&self, cols: usize) -> usize {
        match self {
            Self::F32 => 4 * cols,
            Self::F16 | Self::Bf16 => 2 * cols,
            Self::Int8(_) => cols,
            Self::Grouped(bits, _) => *bits as usize * cols / 8,
        }
    }
}

/// A row-major matrix; a vector is one row. Clones share their bytes.
#[derive(Clone, Debug)]
pub struct Weights {
    rows: usize,
    cols: usize,
    encoding: Encoding,
    bytes: Bytes,
}

impl Weights {
    /// `None` unless `bytes`, and any scales, are whole rows of `cols` values.
    pub fn new(cols: usize, encoding: Encoding, bytes: Bytes) -> Option<Self> {
        let row_bytes = encoding.row_bytes(cols);
        let rows = bytes.len().checked_div(row_bytes)?;
        let has_scales = match &encoding {
            Encoding::Int8(scales) => scales.len() == rows,
            Encoding::Grouped(_, scales) => {
                cols.is_multiple_of(GROUP) && scales.len() * GROUP == rows * cols
            }
            _ => true,
        };
        (has_scales && rows > 0 && rows * row_bytes == bytes.len()).then_some(Self {
            rows,
            cols,
            encoding,
            bytes,
        })
    }

    /// Takes whole rows of `cols` values.
    pub fn from_f32(cols: usize, values: Vec<f32>) -> Self {
        struct Floats(Vec<f32>);
        impl AsRef<[u8]> for Floats {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        Self::new(cols, Encoding::F32, Bytes::from_owner(Floats(values))).expect("whole rows")
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    /// How the values are stored.
    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    /// The stored values.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Each row's scale, if the values are int8.
    pub fn scales(&self) -> Option<&[f32]> {
        match &self.encoding {
            Encoding::Int8(scales) => Some(scales),
            _ => None,
        }
    }

    /// Adds a row's values to `sum`.
    #[inline(always)]
    pub fn add_row(&self, row: usize, sum: &mut [f32]) {
        #[inline(always)]
        fn add<const N: usize>(sum: &mut [f32], bytes: &[u8], decode: impl Fn([u8; N]) -> f32) {
            sum.iter_mut().zip(bytes.as_chunks().0).for_each(|(sum, &value)| *sum += decode(value));
        }
        let row_bytes = self.encoding.row_bytes(self.cols);
        let bytes = &self.bytes[row * row_bytes..][..row_bytes];
        match &self.encoding {
            Encoding::F32 => add(sum, bytes, f32::from_le_bytes),
            Encoding::F16 => add(sum, bytes, |value| f16::from_le_bytes(value).to_f32()),
            Encoding::Bf16 => add(sum, bytes, |[low, high]| f32::from_le_bytes([0, 0, low, high])),
            Encoding::Grouped(bits, scales) => {
                for (col, sum) in sum.iter_mut().enumerate() {
                    let stored = match bits {
                        Bits::Eight => bytes[col],
                        Bits::Four => (bytes[col / 8 * 4 + col % 4] >> (col & 4)) & 15,
                    };
                    let scale = scales[(row * self.cols + col) / GROUP].to_f32();
                    *sum += (f32::from(stored) - f32::from(bits.zero())) * scale;
                }
            }
            Encoding::Int8(scales) => {
                let scale = scales[row];
                add(sum, bytes, |value| f32::from(i8::from_le_bytes(value)) * scale);
            }
        }
    }

    /// Every value, decoded.
    pub fn to_f32(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.rows * self.cols];
        let rows = values.par_chunks_mut(self.cols).enumerate().with_min_len(64);
        rows.for_each(|(row, sum)| {
            vectorised(
                #[inline(always)]
                || self.add_row(row, sum),
            );
        });
        values
    }

    /// The nearest int8 weights, with one scale a row.
    pub fn quantised(&self) -> Self {
        if self.scales().is_some() {
            return self.clone();
        }
        let mut bytes = Vec::with_capacity(self.rows * self.cols);
        let mut values = vec![0.0; self.cols];
        let quantise_row = |row| {
            values.fill(0.0);
            self.add_row(row, &mut values);
            quantise(&values, &mut bytes)
        };
        let scales = (0..self.rows).map(quantise_row).collect();
        let bytes = bytemuck::cast_vec::<i8, u8>(bytes).into();
        Self { encoding: Encoding::Int8(scales), bytes, ..*self }
    }

    /// The nearest grouped weights. Rows that are not whole groups stay as they are.
    pub fn grouped(&self, bits: Bits) -> Self {
        if !self.cols.is_multiple_of(GROUP)
            || matches!(self.encoding, Encoding::Grouped(own, _) if own == bits)
        {
            return self.clone();
        }
        let group_bytes = GROUP * bits as usize / 8;
        let mut scales = vec![bf16::ZERO; self.rows * self.cols / GROUP];
        let mut bytes = vec![0; scales.len() * group_bytes];
        let rows = scales
            .par_chunks_mut(self.cols / GROUP)
            .zip(bytes.par_chunks_mut(self.cols / GROUP * group_bytes));
        rows.enumerate().for_each_init(Vec::new, |values, (row, (scales, bytes))| {
            values.clear();
            values.resize(self.cols, 0.0);
            vectorised(
                #[inline(always)]
                || {
                    self.add_row(row, values);
                    let groups = values.as_chunks().0.iter().zip(bytes.chunks_mut(group_bytes));
                    for ((values, bytes), scale) in groups.zip(scales) {
                        *scale = quantise_group(values, bits, bytes);
                    }
                },
            );
        });
        Self { encoding: Encoding::Grouped(bits, scales.into()), bytes: bytes.into(), ..*self }
    }

    /// The rows of all `parts`, which are equally wide, as one matrix.
    pub fn stacked(parts: &[Self]) -> Self {
        let cols = parts[0].cols;
        let join = |joined: Encoding, part: &Self| match (joined, &part.encoding) {
            (Encoding::Int8(a), Encoding::Int8(b)) => {
                Some(Encoding::Int8([&*a, b].concat().into()))
            }
            (Encoding::Grouped(bits, a), Encoding::Grouped(same, b)) if bits == *same => {
                Some(Encoding::Grouped(bits, [&*a, b].concat().into()))
            }
            (Encoding::Bf16, Encoding::Bf16) => Some(Encoding::Bf16),
            _ => None,
        };
        match parts[1..].iter().try_fold(parts[0].encoding.clone(), join) {
            _ if parts.len() == 1 => parts[0].clone(),
            Some(encoding) => {
                let bytes = parts.iter().map(Self::bytes).collect::<Vec<_>>().concat();
                Self::new(cols, encoding, bytes.into()).expect("equally wide parts")
            }
            None => Self::from_f32(cols, parts.iter().flat_map(Self::to_f32).collect()),
        }
    }
}

/// Writes a group's stored values to `bytes`, and returns their scale.
#[inline(always)]
fn quantise_group(values: &[f32; GROUP], bits: Bits, bytes: &mut [u8]) -> bf16 {
    // The sign goes to the lowest bit, so that the largest magnitude wins and keeps its sign.
    let extreme =
        values.iter().fold(0, |extreme: u32, value| extreme.max(value.to_bits().rotate_left(1)));
    let zero = f32::from(bits.zero());
    // The extreme takes the lowest level, which has no twin above zero.
    let scale = bf16::from_f32(f32::from_bits(extreme.rotate_right(1)) / -zero);
    let inverse = if scale.is_normal() { scale.to_f32().recip() } else { 0.0 };
    let mut levels = [0; GROUP];
    for (level, value) in levels.iter_mut().zip(values) {
        *level = ((value * inverse + zero).clamp(0.0, 2.0 * zero - 1.0) + ROUNDER).to_bits() as u8;
    }
    match bits {
        Bits::Eight => bytes.copy_from_slice(&levels),
        Bits::Four => {
            for (word, [low, high]) in
                bytes.chunks_mut(4).zip(bytemuck::cast::<_, [[u32; 2]; 4]>(levels))
            {
                word.copy_from_slice(&(low | high << 4).to_ne_bytes());
            }
        }
    }
    scale
}

/// Appends `values` to `out` as signed bytes, and returns the scale that restores them.
pub(crate) fn quantise(values: &[f32], out: &mut Vec<i8>) -> f32 {
    // Magnitudes order like their bits, and this way a NaN reaches the scale and is not lost.
    let largest = values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0);
    let scale = (f32::from_bits(largest) / 127.0).clamp(f32::MIN_POSITIVE, f32::INFINITY);
    let inverse = scale.recip();
    out.extend(values.iter().map(|value| (value * inverse + 0.5f32.copysign(*value)) as i8));
    scale
}
