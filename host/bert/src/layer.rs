//! One layer of the encoder: attention, then two dense layers, each added to its input and normalized.

use crate::Error;
use crate::attention::attend;
use crate::config::Config;
use crate::linear::Linear;
use crate::weights::Weights;

pub(crate) struct Layer {
    width: usize,
    heads: usize,
    /// Queries, keys and values, in one product.
    project: Linear,
    merge: Linear,
    after_attention: Norm,
    widen: Linear,
    narrow: Linear,
    at_end: Norm,
}

impl Layer {
    pub fn load(weights: &Weights, number: usize, config: &Config) -> Result<Self, Error> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let dense = |names: &[&str], outputs: usize, inputs: usize, activation| {
            let (mut matrix, mut biases) = (Vec::new(), Vec::new());
            for name in names {
                let name = format!("encoder.layer.{number}.{name}");
                matrix.extend(weights.get(&format!("{name}.weight"), &[outputs, inputs])?);
                biases.extend(weights.get(&format!("{name}.bias"), &[outputs])?);
            }
            Ok::<_, Error>(Linear::new(&matrix, &biases, activation))
        };
        let norm = |name: &str| {
            Norm::load(weights, &format!("encoder.layer.{number}.{name}.LayerNorm"), config)
        };
        let projections = ["attention.self.query", "attention.self.key", "attention.self.value"];
        Ok(Self {
            width,
            heads: config.num_attention_heads,
            project: dense(&projections, width, width, None)?,
            merge: dense(&["attention.output.dense"], width, width, None)?,
            after_attention: norm("attention.output")?,
            widen: dense(&["intermediate.dense"], inner, width, Some(config.hidden_act))?,
            narrow: dense(&["output.dense"], width, inner, None)?,
            at_end: norm("output")?,
        })
    }

    /// `states` has a row for each token of sequences of these `lengths`.
    pub fn apply(&self, states: &[f32], lengths: &[usize]) -> Vec<f32> {
        let (projected, mut mixed) = (self.project.apply(states), Vec::with_capacity(states.len()));
        for length in lengths {
            let own = &projected[3 * mixed.len()..][..3 * length * self.width];
            attend(own, self.width, self.heads, &mut mixed);
        }
        let mut attended = self.merge.apply(&mixed);
        add(&mut attended, states);
        self.after_attention.apply(&mut attended);
        let mut result = self.narrow.apply(&self.widen.apply(&attended));
        add(&mut result, &attended);
        self.at_end.apply(&mut result);
        result
    }
}

pub(crate) fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// Layer normalization.
pub(crate) struct Norm {
    scales: Vec<f32>,
    shifts: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    pub fn load(weights: &Weights, name: &str, config: &Config) -> Result<Self, Error> {
        // Models that were converted from TensorFlow have the second names.
        let get = |parts: [&str; 2]| {
            let get = |part: &str| weights.get(&format!("{name}.{part}"), &[config.hidden_size]);
            get(parts[0]).or_else(|error| get(parts[1]).map_err(|_| error))
        };
        Ok(Self {
            scales: get(["weight", "gamma"])?,
            shifts: get(["bias", "beta"])?,
            epsilon: config.layer_norm_eps,
        })
    }

    pub fn apply(&self, rows: &mut [f32]) {
        for row in rows.chunks_exact_mut(self.scales.len()) {
            let centre = mean(row, |x| x);
            let factor = (mean(row, |x| (x - centre) * (x - centre)) + self.epsilon).sqrt().recip();
            for (x, (scale, shift)) in row.iter_mut().zip(self.scales.iter().zip(&self.shifts)) {
                *x = (*x - centre) * factor * scale + shift;
            }
        }
    }
}

fn mean(row: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    // In lanes, which the compiler can run side by side.
    let ((chunks, rest), mut lanes) = (row.as_chunks::<16>(), [0.0; 16]);
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, x)| *lane += term(*x));
    }
    lanes.into_iter().chain(rest.iter().map(|x| term(*x))).sum::<f32>() / row.len() as f32
}
