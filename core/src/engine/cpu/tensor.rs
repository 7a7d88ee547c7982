//! Activations in main memory.

use std::ops::Deref;

use bytes::Bytes;
use rayon::prelude::*;

use super::ROWS_PER_TASK;

/// Row-major activations.
pub struct Tensor {
    pub(super) cols: usize,
    pub(super) values: Values,
}

pub(super) enum Values {
    Own(Vec<f32>),
    /// Another library's, which are copied only to be changed.
    Shared(Bytes),
}

impl Deref for Values {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match self {
            Self::Own(values) => values,
            Self::Shared(bytes) => bytemuck::cast_slice(bytes),
        }
    }
}

impl Tensor {
    /// Takes whole rows of `cols` values.
    pub fn new(cols: usize, values: Vec<f32>) -> Self {
        Self { cols, values: Values::Own(values) }
    }

    /// The same for the bytes of aligned values, without a copy.
    pub fn shared(cols: usize, bytes: Bytes) -> Self {
        Self { cols, values: Values::Shared(bytes) }
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows(), self.cols]
    }

    /// The rows, end to end.
    pub fn into_values(self) -> Vec<f32> {
        match self.values {
            Values::Own(values) => values,
            shared => shared.to_vec(),
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.values.len() / self.cols
    }

    pub(super) fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.cols..][..self.cols]
    }

    /// Starts from zeros and lets `fill` write each row.
    pub(super) fn from_rows(
        rows: usize,
        cols: usize,
        fill: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Self {
        Self::new(cols, vec![0.0; rows * cols]).map_rows(fill)
    }

    pub(super) fn map_rows(self, change: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        let (cols, mut values) = (self.cols, self.into_values());
        let rows = values.par_chunks_mut(cols).with_min_len(ROWS_PER_TASK);
        rows.enumerate().for_each(|(index, row)| change(index, row));
        Self::new(cols, values)
    }
}
