//! Self-attention within one sequence.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

/// How many sums are kept side by side.
const LANES: usize = 16;
type Lanes = [f32; LANES];

/// Each of `rows` holds a token's query, key and value, of `width` each. Appends a row of `width` for each.
pub(crate) fn attend(rows: &[f32], width: usize, heads: usize, result: &mut Vec<f32>) {
    let (size, arch) = (width / heads, Arch::new());
    let head = |number: usize| arch.dispatch(Head { rows, width, start: number * size, size });
    let mixes: Vec<_> = (0..heads).into_par_iter().map(head).collect();
    for token in 0..rows.len() / (3 * width) {
        mixes.iter().for_each(|mix| result.extend_from_slice(&mix[token * size..][..size]));
    }
}

struct Head<'a> {
    rows: &'a [f32],
    width: usize,
    start: usize,
    size: usize,
}

impl WithSimd for Head<'_> {
    /// A row of `size` for each token.
    type Output = Vec<f32>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Vec<f32> {
        let Self { rows, width, start, size } = self;
        let tokens = rows.len() / (3 * width);
        let mut keys = vec![[0.0; LANES]; tokens.div_ceil(LANES) * size];
        let mut values = vec![[0.0; LANES]; size.div_ceil(LANES) * tokens];
        for (token, row) in rows.chunks_exact(3 * width).enumerate() {
            for axis in 0..size {
                keys[token / LANES * size + axis][token % LANES] = row[width + start + axis];
                values[axis / LANES * tokens + token][axis % LANES] = row[2 * width + start + axis];
            }
        }
        let (scale, mut shares, mut mixes) = ((size as f32).sqrt().recip(), Vec::new(), Vec::new());
        for row in rows.chunks_exact(3 * width) {
            shares.clear();
            append_product(&row[start..][..size], &keys, tokens, &mut shares);
            let (top, mut total) = (shares.iter().copied().fold(f32::MIN, f32::max), 0.0);
            for share in &mut shares {
                *share = ((*share - top) * scale).exp();
                total += *share;
            }
            for share in &mut shares {
                *share /= total;
            }
            append_product(&shares, &values, size, &mut mixes);
        }
        mixes
    }
}

/// Appends `vector` times a matrix of `columns`, which is stored in strips of [`LANES`] columns.
#[inline(always)]
fn append_product(vector: &[f32], strips: &[Lanes], columns: usize, result: &mut Vec<f32>) {
    let end = result.len() + columns;
    for strip in strips.chunks_exact(vector.len()) {
        let mut sums = [0.0; LANES];
        for (factor, row) in vector.iter().zip(strip) {
            for (sum, value) in sums.iter_mut().zip(row) {
                *sum += factor * value;
            }
        }
        result.extend_from_slice(&sums);
    }
    result.truncate(end);
}
