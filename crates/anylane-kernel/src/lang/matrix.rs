//! Small matrices: arrays of rows, whose operations are unrolled.

use std::array::from_fn;

use super::{Element, Float, IntoVal, Number, Val};
use crate::trace::Node;

impl<T: Element, const ROWS: usize, const COLUMNS: usize> Val<[[T; COLUMNS]; ROWS]> {
    /// The matrix whose rows are this one's columns.
    pub fn transpose(self) -> Val<[[T; ROWS]; COLUMNS]> {
        Val(from_fn(|column| Val(from_fn(|row| self[row][column]))))
    }
}

impl<T: Number, const ROWS: usize, const COLUMNS: usize> Val<[[T; COLUMNS]; ROWS]> {
    /// The product with a column vector.
    #[track_caller]
    pub fn matvec(self, vector: impl IntoVal<Val = Val<[T; COLUMNS]>>) -> Val<[T; ROWS]> {
        let vector = vector.into_val();
        self.map(|row| row.dot(vector))
    }

    /// The product with another matrix, on the right.
    #[track_caller]
    pub fn matmul<const N: usize>(self, other: impl IntoVal<Val = Val<[[T; N]; COLUMNS]>>) -> Val<[[T; N]; ROWS]> {
        let columns = other.into_val().transpose();
        self.map(|row| columns.matvec(row))
    }
}

fn without(indices: &[usize], place: usize) -> Vec<usize> {
    [&indices[..place], &indices[place + 1..]].concat()
}

impl<T: Number, const N: usize> Val<[[T; N]; N]> {
    /// The matrix with ones on its diagonal, and zeros elsewhere.
    pub fn identity() -> Self {
        Val(from_fn(|row| Val(from_fn(|column| Val(Node::number(T::REPRESENTATION.ty(), u32::from(row == column)))))))
    }

    /// The determinant of these rows and columns, by Laplace's expansion. Equal minors are traced once.
    fn minor(self, rows: &[usize], columns: &[usize]) -> Node {
        const { assert!(N <= 4, "a determinant or an inverse is of at most 4 by 4") };
        let term = |place: usize| {
            let entry = self[rows[0]][columns[place]].0;
            if rows.len() == 1 { entry } else { entry * self.minor(&rows[1..], &without(columns, place)) }
        };
        let first = if rows.is_empty() { Node::number(T::REPRESENTATION.ty(), 1) } else { term(0) };
        (1..columns.len()).fold(first, |sum, place| if place % 2 == 0 { sum + term(place) } else { sum - term(place) })
    }

    /// The determinant, of at most 4 by 4.
    pub fn determinant(self) -> Val<T> {
        let all: [usize; N] = from_fn(|index| index);
        Val(self.minor(&all, &all))
    }
}

impl<T: Float, const N: usize> Val<[[T; N]; N]> {
    /// The inverse, of at most 4 by 4, as the adjugate over the determinant. A singular matrix gives infinities or NaNs.
    pub fn inverse(self) -> Self {
        let (all, determinant): ([usize; N], _) = (from_fn(|index| index), self.determinant().0);
        let entry = |row: usize, column: usize| {
            let minor = self.minor(&without(&all, column), &without(&all, row));
            Val(if (row + column).is_multiple_of(2) { minor } else { -minor } / determinant)
        };
        Val(from_fn(|row| Val(from_fn(|column| entry(row, column)))))
    }
}
