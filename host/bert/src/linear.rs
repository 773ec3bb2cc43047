//! A dense layer, whose weights are laid out once in the order in which the product reads them.
//!
//! A general matrix routine does that on every call, which for one short message costs more than the product.

use pulp::bytemuck::{cast_slice, cast_slice_mut};
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use crate::config::Activation;

/// How many outputs are worked out together.
const PANEL: usize = 32;
/// How many rows are. With two registers of sums each, they fill most of AVX-512's 32.
const TILE: usize = 12;

/// One value for each output of a panel, on cache lines of its own.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([f32; PANEL]);

pub(crate) struct Linear {
    inputs: usize,
    outputs: usize,
    /// For each panel, the biases and then each input's weights.
    panels: Vec<Line>,
    activation: Option<Activation>,
}

impl Linear {
    /// `weights` has a row for each of the `biases`.
    pub fn new(weights: &[f32], biases: &[f32], activation: Option<Activation>) -> Self {
        let (inputs, outputs) = (weights.len() / biases.len(), biases.len());
        let mut panels = vec![Line([0.0; PANEL]); outputs.div_ceil(PANEL) * (1 + inputs)];
        for (output, (row, bias)) in weights.chunks_exact(inputs).zip(biases).enumerate() {
            let panel = &mut panels[output / PANEL * (1 + inputs)..];
            for (line, value) in panel.iter_mut().zip([bias].into_iter().chain(row)) {
                line.0[output % PANEL] = *value;
            }
        }
        Self { inputs, outputs, panels, activation }
    }

    /// A row of outputs for each row of inputs.
    pub fn apply(&self, rows: &[f32]) -> Vec<f32> {
        self.apply_on(Arch::new(), rows)
    }

    fn apply_on(&self, arch: Arch, rows: &[f32]) -> Vec<f32> {
        let (count, tiles) = (rows.len() / self.inputs, self.tiles(rows));
        let mut sums = vec![Line([0.0; PANEL]); self.outputs.div_ceil(PANEL) * count];
        let panels = self.panels.par_chunks_exact(1 + self.inputs);
        sums.par_chunks_exact_mut(count).zip(panels).for_each(|(sums, panel)| {
            arch.dispatch(Product { panel, tiles: &tiles, sums, activation: self.activation });
        });
        let mut result = Vec::with_capacity(count * self.outputs + PANEL);
        for row in 0..count {
            sums[row..].iter().step_by(count).for_each(|line| result.extend_from_slice(&line.0));
            result.truncate((row + 1) * self.outputs);
        }
        result
    }

    /// The rows in groups of about equal height, each with its values ordered by input.
    fn tiles(&self, rows: &[f32]) -> Vec<Tile> {
        let count = rows.len() / self.inputs;
        let tile = |rows: &[f32]| {
            let mut columns = vec![[0.0; TILE]; self.inputs];
            for (place, row) in rows.chunks_exact(self.inputs).enumerate() {
                columns.iter_mut().zip(row).for_each(|(column, value)| column[place] = *value);
            }
            Tile { height: rows.len() / self.inputs, columns }
        };
        rows.par_chunks(count.div_ceil(count.div_ceil(TILE)) * self.inputs).map(tile).collect()
    }
}

struct Tile {
    height: usize,
    columns: Vec<[f32; TILE]>,
}

/// One panel's outputs for all rows.
struct Product<'a> {
    panel: &'a [Line],
    tiles: &'a [Tile],
    sums: &'a mut [Line],
    activation: Option<Activation>,
}

// All that this calls is inlined, or it would be compiled without the wide instructions.
impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { panel, tiles, sums, activation } = self;
        let (most, mut done) = (if S::REGISTER_COUNT >= 32 { TILE } else { TILE / 2 }, 0);
        for Tile { height, columns } in tiles {
            for (part, sums) in sums[done..][..*height].chunks_mut(most).enumerate() {
                let first = part * most;
                match sums.len() {
                    ..=2 => multiply::<S, 2>(simd, panel, columns, first, sums),
                    3..=4 => multiply::<S, 4>(simd, panel, columns, first, sums),
                    5..=6 => multiply::<S, 6>(simd, panel, columns, first, sums),
                    7..=8 => multiply::<S, 8>(simd, panel, columns, first, sums),
                    9..=10 => multiply::<S, 10>(simd, panel, columns, first, sums),
                    _ => multiply::<S, TILE>(simd, panel, columns, first, sums),
                }
            }
            done += height;
        }
        let Some(activation) = activation else { return };
        for line in sums {
            for sum in &mut line.0 {
                *sum = match activation {
                    Activation::Gelu => gelu(*sum),
                    Activation::Relu => sum.max(0.0),
                };
            }
        }
    }
}

/// The sums of up to `ROWS` rows of a tile, from its row `first`. They stay in registers throughout.
#[inline(always)]
fn multiply<S: Simd, const ROWS: usize>(
    simd: S,
    panel: &[Line],
    columns: &[[f32; TILE]],
    first: usize,
    sums: &mut [Line],
) {
    for at in (0..PANEL / S::F32_LANES).step_by(2) {
        let biases: &[S::f32s] = cast_slice(&panel[0].0);
        let mut totals = [[biases[at], biases[at + 1]]; ROWS];
        for (line, column) in panel[1..].iter().zip(columns) {
            let (weights, values): (&[S::f32s], _) =
                (cast_slice(&line.0), &column[first..][..ROWS]);
            for (total, value) in totals.iter_mut().zip(values) {
                let value = simd.splat_f32s(*value);
                total[0] = simd.mul_add_e_f32s(value, weights[at], total[0]);
                total[1] = simd.mul_add_e_f32s(value, weights[at + 1], total[1]);
            }
        }
        for (line, total) in sums.iter_mut().zip(totals) {
            cast_slice_mut(&mut line.0)[at..at + 2].copy_from_slice(&total);
        }
    }
}

/// With the error function by Abramowitz and Stegun's formula 7.1.28, which needs no branch and no `exp`.
#[inline(always)]
fn gelu(x: f32) -> f32 {
    let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let mut base = 4.30638e-5;
    for factor in [2.765_672e-4, 1.520_143e-4, 9.270_527e-3, 4.228_201e-2, 7.052_308e-2, 1.0] {
        base = base * z + factor;
    }
    for _ in 0..4 {
        base *= base;
    }
    0.5 * (x + x.abs() * (1.0 - 1.0 / base))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_gives_the_plain_product_at_every_height() {
        let values = |count: usize| (0..count).map(|n| (n as f32).sin()).collect::<Vec<_>>();
        let (weights, biases) = (values(45 * 7), values(45));
        let layer = Linear::new(&weights, &biases, None);
        let mut arches = vec![Arch::new(), Arch::Scalar];
        #[cfg(target_arch = "x86_64")]
        arches.extend(pulp::x86::V3::try_new().map(Arch::V3));
        for height in 1..=27 {
            let rows = values(height * 7);
            let expected = rows.chunks(7).flat_map(|row| {
                let dot = move |own: &[f32]| own.iter().zip(row).map(|(a, b)| a * b).sum::<f32>();
                weights.chunks(7).zip(&biases).map(move |(own, bias)| dot(own) + bias)
            });
            for arch in &arches {
                let got = layer.apply_on(*arch, &rows);
                assert_eq!(got.len(), height * 45);
                assert!(got.iter().zip(expected.clone()).all(|(a, b)| (a - b).abs() < 1e-5));
            }
        }
    }

    #[test]
    fn gelu_has_its_known_values() {
        for (x, y) in [(0.0, 0.0), (1.0, 0.841_345), (-2.0, -0.0455), (1e9, 1e9), (-1e9, 0.0)] {
            assert!((gelu(x) - y).abs() < 1e-5, "{x}");
        }
    }
}
