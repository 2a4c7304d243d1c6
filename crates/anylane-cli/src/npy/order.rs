//! Turns an array in Fortran order into one in C order.

use super::with_capacity;

/// The side of the squares in which elements move, so that both arrays are touched in whole cache lines.
const SQUARE: usize = 16;

/// Reorders `values`, whose first axis varies fastest, so that the last does.
pub fn from_fortran<T: Copy + Default>(shape: &[usize], values: Vec<T>) -> Result<Vec<T>, String> {
    let axes: Vec<usize> = shape.iter().copied().filter(|&length| length != 1).collect();
    let (&[rows, ref middle @ .., columns], false) = (axes.as_slice(), values.is_empty()) else { return Ok(values) };
    let mut ordered = with_capacity(values.len())?;
    ordered.resize(values.len(), T::default());

    // Each index into the middle axes picks a matrix of the first axis by the last, which is transposed.
    let planes: usize = middle.iter().product();
    for plane in 0..planes {
        let (_, c_plane) =
            middle.iter().fold((plane, 0), |(rest, index), &length| (rest / length, index * length + rest % length));
        for first_row in (0..rows).step_by(SQUARE) {
            for first_column in (0..columns).step_by(SQUARE) {
                let square_columns = first_column..columns.min(first_column + SQUARE);
                for row in first_row..rows.min(first_row + SQUARE) {
                    let line = &mut ordered[(row * planes + c_plane) * columns..][square_columns.clone()];
                    for (to, column) in line.iter_mut().zip(square_columns.clone()) {
                        *to = values[(column * planes + plane) * rows + row];
                    }
                }
            }
        }
    }
    Ok(ordered)
}
