//! Prints a tensor as NumPy's `print` does an array, under its default options.

use std::fmt;

use anylane_core::Result;

use super::Tensor;
use crate::DType;
use crate::dtype::Number;

/// A tensor with more elements than this shows only the edges of its axes.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
const LINE: usize = 75;
/// The most digits after the point.
const PRECISION: usize = 8;

/// A precision, as in `{:.2}`, gives each float so many digits after the point.
///
/// It waits for the elements. If they cannot be read, it prints the error in their place.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.text(f.precision()) {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "<{self:?}: {error}>"),
        }
    }
}

impl Tensor {
    fn text(&self, precision: Option<usize>) -> Result<String> {
        if self.is_empty() {
            return Ok("[]".into());
        }
        let cut: Vec<bool> = self.shape().iter().map(|&size| self.len() > THRESHOLD && size > 2 * EDGE).collect();
        let mut edges = self.layout.permuted([]);
        let mut shown = self.layout.shape.clone();
        for (axis, (&size, &stride)) in self.shape().iter().zip(&self.layout.strides).enumerate() {
            if cut[axis] {
                shown[axis] = 2 * EDGE;
                edges.shape.push(2);
                edges.strides.push((size - EDGE) as isize * stride);
            }
            edges.shape.push(if cut[axis] { EDGE } else { size });
            edges.strides.push(stride);
        }
        let numbers = self.view(edges).numbers(Ok)?;
        let words = match (self.dtype, numbers[0]) {
            (_, Number::Float(_)) if precision.is_some() => numbers
                .iter()
                .map(|number| format!("{:.*}", precision.unwrap_or(0), number.to_f64()).to_lowercase())
                .collect(),
            (_, Number::Float(float)) if self.rank() == 0 => vec![scalar(float, self.dtype)],
            (DType::Bool, _) => {
                let truth = if self.rank() == 0 { "True" } else { " True" };
                let word = |&number| if number == Number::Integer(0) { "False" } else { truth }.into();
                numbers.iter().map(word).collect()
            }
            (_, Number::Integer(_)) => numbers.iter().map(Number::to_string).collect(),
            (dtype, _) => floats(&numbers.into_iter().map(Number::to_f64).collect::<Vec<_>>(), dtype),
        };
        let width = words.iter().map(String::len).max().unwrap_or(0);
        let words: Vec<String> = words.iter().map(|word| format!("{word:>width$}")).collect();
        Ok(nested(&words, &shown, &cut, 1))
    }
}

/// The text of a block whose lines are indented by `depth`.
fn nested(words: &[String], shape: &[usize], cut: &[bool], depth: usize) -> String {
    let Some((&size, inner)) = shape.split_first() else { return words.concat() };
    let mut parts: Vec<String> =
        words.chunks(words.len() / size).map(|part| nested(part, inner, &cut[1..], depth + 1)).collect();
    if cut[0] {
        parts.insert(EDGE, "...".into());
    }
    let indent = " ".repeat(depth);
    if !inner.is_empty() {
        return format!("[{}]", parts.join(&("\n".repeat(inner.len()) + &indent)));
    }
    let (mut text, mut line) = (String::new(), indent.clone());
    for part in parts {
        if line.len() > depth {
            // Each bracket that closes after the line needs room too.
            if line.len() + 1 + part.len() + depth > LINE {
                text = text + line.trim_end() + "\n";
                line.clone_from(&indent);
            } else {
                line.push(' ');
            }
        }
        line += &part;
    }
    format!("[{}]", &(text + &line)[depth..])
}

/// The `f64` with the fewest digits that rounds to this float of `dtype`.
fn shortest(float: f64, dtype: DType) -> f64 {
    let bits = |float: f64| Number::Float(float).bits(dtype).ok();
    let mut candidates = (0..17).filter_map(|digits| format!("{float:.digits$e}").parse().ok());
    candidates.find(|&candidate| bits(candidate) == bits(float)).unwrap_or(float)
}

/// From this size on, the type has too few digits for a number to be printed in full.
fn cutoff(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e16,
        DType::F32 => 1e6,
        _ => 1e3,
    }
}

/// The digits before the point and after it, and the exponent if there is one.
fn split(text: &str) -> (String, String, Option<i32>) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, ""));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    (whole.into(), fraction.trim_end_matches('0').into(), exponent.parse().ok())
}

fn scalar(float: f64, dtype: DType) -> String {
    let short = shortest(float, dtype);
    if !float.is_finite() {
        float.to_string().to_lowercase()
    } else if float == 0.0 || (1e-4..cutoff(dtype)).contains(&float.abs()) {
        if short.fract() == 0.0 { format!("{short:.1}") } else { short.to_string() }
    } else {
        let (whole, fraction, exponent) = split(&format!("{short:e}"));
        format!("{whole}{}{fraction}e{:+03}", if fraction.is_empty() { "" } else { "." }, exponent.unwrap_or(0))
    }
}

/// Words whose points line up once they are aligned to the right.
fn floats(floats: &[f64], dtype: DType) -> Vec<String> {
    let sizes = || floats.iter().map(|float| float.abs()).filter(|size| size.is_normal() || size.is_subnormal());
    let (least, greatest) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let rounded = |float: f64| Number::Float(float).nearest(dtype).unwrap_or(float);
    let scientific = greatest >= cutoff(dtype).min(1e8) || least < rounded(1e-4) || rounded(greatest / least) > 1e3;
    let with_digits = |float: f64, digits: usize| {
        split(&if scientific { format!("{float:.digits$e}") } else { format!("{float:.digits$}") })
    };
    let parts = |float: f64| {
        let short = shortest(float, dtype);
        let parts = split(&if scientific { format!("{short:e}") } else { short.to_string() });
        if parts.1.len() > PRECISION { with_digits(float, PRECISION) } else { parts }
    };
    let finite = || floats.iter().filter(|float| float.is_finite()).map(|&float| parts(float));
    let digits = finite().map(|(_, fraction, _)| fraction.len()).max().unwrap_or(0);
    let exponent_width = if finite().any(|(.., exponent)| exponent.unwrap_or(0).abs() > 99) { 4 } else { 3 };
    let word = |&float: &f64| match parts(float) {
        _ if !float.is_finite() => float.to_string().to_lowercase(),
        (whole, fraction, None) => format!("{whole}.{fraction:<digits$}"),
        // Here the digits that a shorter number is filled up with are its true ones.
        shortest => {
            let (whole, fraction, exponent) =
                if shortest.1.len() < digits { with_digits(float, digits) } else { shortest };
            format!("{whole}.{fraction:0<digits$}e{:+0exponent_width$}", exponent.unwrap_or(0))
        }
    };
    floats.iter().map(word).collect()
}
