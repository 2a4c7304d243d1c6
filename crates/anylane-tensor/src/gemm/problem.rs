//! The sizes, layouts and factors of one batch of matrix products.

/// The distances, in elements, between neighbours in a batch of matrices.
///
/// `batch` is 0 where one matrix serves the whole batch. One of `row` and `column` is 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strides {
    pub batch: usize,
    pub row: usize,
    pub column: usize,
}

/// `C = alpha * A * B + beta * C`, where A is `[batch, m, k]`, B is `[batch, k, n]`, and C is dense, row-major and
/// `[batch, m, n]`. If `beta` is 0, C is not read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Problem {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: Strides,
    pub b: Strides,
    pub alpha: f64,
    pub beta: f64,
}

impl Problem {
    /// One plain product of row-major matrices.
    pub fn dense([m, n, k]: [usize; 3]) -> Self {
        let rows = |row| Strides { batch: 0, row, column: 1 };
        Self { batch: 1, m, n, k, a: rows(k), b: rows(n), alpha: 1.0, beta: 0.0 }
    }

    /// Stacks the matrices of A into one where they share B and follow each other in memory.
    pub fn stacked(self) -> Self {
        let Self { batch, m, a, b, .. } = self;
        let row = if m == 1 { a.batch } else { a.row };
        if batch > 1 && b.batch == 0 && a.column == 1 && row >= self.k && m.checked_mul(row) == Some(a.batch) {
            return Self { batch: 1, m: batch * m, a: Strides { batch: 0, row, column: 1 }, ..self };
        }
        self
    }
}
