//! Reading tensors from a safetensors file as 32-bit floats.

use safetensors::{Dtype, SafeTensors};

use crate::Error;

pub(crate) struct Weights<'a>(SafeTensors<'a>);

impl<'a> Weights<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        Ok(Self(SafeTensors::deserialize(bytes)?))
    }

    /// A model that was saved with a task's head has `bert.` before each name.
    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let unusable = || Error::Tensor(name.into());
        let tensor = self.0.tensor(name).or_else(|_| self.0.tensor(&format!("bert.{name}")));
        let tensor = tensor.ok().filter(|tensor| tensor.shape() == shape).ok_or_else(unusable)?;
        let halves = || tensor.data().as_chunks().0.iter().map(|x| u16::from_le_bytes(*x));
        Ok(match tensor.dtype() {
            Dtype::F32 => {
                tensor.data().as_chunks().0.iter().map(|x| f32::from_le_bytes(*x)).collect()
            }
            Dtype::F16 => halves().map(from_half).collect(),
            Dtype::BF16 => halves().map(|x| f32::from_bits(u32::from(x) << 16)).collect(),
            _ => return Err(unusable()),
        })
    }
}

/// For finite values. The product moves the exponent from a bias of 15 to one of 127.
fn from_half(bits: u16) -> f32 {
    let (sign, rest) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff) << 13);
    f32::from_bits(sign | rest) * f32::from_bits((127 + 112) << 23)
}

#[cfg(test)]
mod tests {
    #[test]
    fn halves_keep_their_value() {
        let values = [0x3c00, 0xc100, 0x7bff, 0x0001, 0].map(super::from_half);
        assert_eq!(values, [1.0, -2.5, 65504.0, 1.0 / 16_777_216.0, 0.0]);
    }
}
