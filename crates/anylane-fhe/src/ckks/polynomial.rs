//! Evaluates a polynomial on each slot in the least depth, by Estrin's scheme.

use anylane_core::Result;
use anylane_runtime::watch::{Meter, Watch, metered};

use super::operand::Kind;
use super::{Ciphertext, ServerKey};

enum Value {
    Number(f64),
    Encrypted(Ciphertext),
}

impl Value {
    fn kind(&self) -> Kind<'_> {
        match self {
            Self::Number(number) => Kind::Number((*number).into()),
            Self::Encrypted(ciphertext) => Kind::Encrypted(ciphertext),
        }
    }
}

impl ServerKey {
    /// `coefficients[0] + coefficients[1] * x + ...`. A degree below `2^n` takes `n` levels.
    ///
    /// The powers of `x` must fit their levels, and their noise is multiplied by the coefficients: so scale `x` to lie
    /// from -1 to 1 first.
    pub fn polynomial(&self, x: &Ciphertext, coefficients: &[f64]) -> Result<Ciphertext> {
        metered(&Watch::new(), "polynomial", |meter| {
            let len = coefficients.iter().rposition(|&coefficient| coefficient != 0.0).map_or(0, |last| last + 1);
            let (mut squares, levels) = (vec![self.rescaled(x)?], len.next_power_of_two().ilog2() as usize);
            self.check_level(squares[0].level(), levels)?;
            for last in 0..levels.saturating_sub(1) {
                squares.push(self.multiply(&squares[last], &squares[last])?);
            }
            match self.estrin(&squares, &coefficients[..len], meter)? {
                Value::Encrypted(result) => self.rescaled(&result),
                number => self.sum(&self.subtract(&squares[0], &squares[0])?, 1.0, number.kind()),
            }
        })
    }

    /// `squares` has `x` to each power of two.
    fn estrin(&self, squares: &[Ciphertext], coefficients: &[f64], meter: Meter<'_>) -> Result<Value> {
        if coefficients.len() < 2 {
            return meter.finish().map(|()| Value::Number(coefficients.first().copied().unwrap_or(0.0)));
        }
        let power = (coefficients.len() - 1).ilog2() as usize;
        let (low, high) = coefficients.split_at(1 << power);
        let half = |half: &[f64]| self.estrin(squares, half, meter.part(half.len() as f64 / coefficients.len() as f64));
        Ok(match (half(low)?, half(high)?) {
            (low, Value::Number(0.0)) => low,
            (low, high) => Value::Encrypted(self.sum(&self.product(&squares[power], high.kind())?, 1.0, low.kind())?),
        })
    }
}
