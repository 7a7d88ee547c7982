//! Cuts attention into tasks for the threads, and puts their results together.

mod kernel;

pub(super) use kernel::TILE;
use rayon::prelude::*;
use rten_simd::SimdOp;

use self::kernel::Attention;
use super::cache::Cache;
use super::{Layout, Tensor};
use crate::engine::{Heads, Reach};

/// Few enough that a long chunk gives every thread work, even with few key heads.
const ROWS_PER_TASK: usize = 128;

pub(super) fn attend(
    qkv: &Tensor,
    layout: &Layout,
    heads: Heads,
    reach: Reach,
    cache: &Cache,
) -> Tensor {
    // The query heads that share a key head go together, so that its keys are read once.
    let group_cols = heads.queries / heads.keys * heads.size;
    let mut bands = Vec::new();
    for &(first, segment) in &layout.segments {
        for start in (0..segment.length).step_by(ROWS_PER_TASK) {
            bands.push((
                first + start..first + segment.length.min(start + ROWS_PER_TASK),
                segment.slot + start,
                segment,
            ));
        }
    }
    let attend = |task: usize| {
        let (head, (rows, slot, segment)) = (task / bands.len(), &bands[task % bands.len()]);
        let queries = rows.clone().zip(*slot..).flat_map(|(row, slot)| {
            qkv.row(row)[head * group_cols..][..group_cols]
                .chunks(heads.size)
                .map(move |query| (query, slot))
        });
        let (keys, values) = cache.head(head);
        let own = segment.first_slot..segment.slot + segment.length;
        Attention {
            queries: queries.collect(),
            keys,
            values,
            size: heads.size,
            shared: segment.shared_slots(layout.shared),
            own,
            reach,
        }
        .dispatch()
    };
    let results: Vec<_> = (0..heads.keys * bands.len()).into_par_iter().map(attend).collect();
    Tensor::from_rows(qkv.rows(), heads.keys * group_cols, |row, out| {
        let band = bands.partition_point(|(rows, ..)| rows.end <= row);
        for (head, out) in out.chunks_mut(group_cols).enumerate() {
            let result = &results[head * bands.len() + band];
            out.copy_from_slice(&result[(row - bands[band].0.start) * group_cols..][..group_cols]);
        }
    })
}
