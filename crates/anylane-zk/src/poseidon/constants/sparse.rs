//! Rewrites the partial rounds of Poseidon so that each takes one constant and `2 * (width - 1)` products by constants.
//!
//! Only the first element meets an S-box there. So the constants of the rest can wait for the next round; the rest can
//! be held in a basis that follows its own corner of the matrix; and the first can be held over a factor that follows
//! its own entry. The full rounds on either side take up the changes of basis.

use anylane_field::curve::bn254::Fr;

use super::Constants;

type Vector = Vec<Fr>;

fn apply(matrix: &[Vector], vector: &[Fr]) -> Vector {
    matrix.iter().map(|row| row.iter().zip(vector).map(|(&a, &b)| a * b).sum()).collect()
}

fn transposed(matrix: &[Vector]) -> Vec<Vector> {
    (0..matrix[0].len()).map(|column| matrix.iter().map(|row| row[column]).collect()).collect()
}

/// `vector`, and then its images under each power of `matrix`.
fn orbit(matrix: &[Vector], vector: &[Fr]) -> impl Iterator<Item = Vector> {
    std::iter::successors(Some(vector.to_vec()), |vector| Some(apply(matrix, vector)))
}

/// By Gauss-Jordan elimination, in place. No minor of a Cauchy matrix is zero, so neither is any pivot.
fn inverted(mut matrix: Vec<Vector>) -> Vec<Vector> {
    for pivot in 0..matrix.len() {
        let mut lead = std::mem::take(&mut matrix[pivot]);
        let inverse = std::mem::replace(&mut lead[pivot], Fr::ONE).inverse().unwrap_or_default();
        lead.iter_mut().for_each(|entry| *entry *= inverse);
        for row in matrix.iter_mut().filter(|row| !row.is_empty()) {
            let factor = std::mem::take(&mut row[pivot]);
            row.iter_mut().zip(&lead).for_each(|(entry, &lead)| *entry -= factor * lead);
        }
        matrix[pivot] = lead;
    }
    matrix
}

/// The constants of the permutation with these `rounds` and this `matrix`. The factors are a matrix for each of the
/// `full` rounds, and then the rest of the first row and of the first column for each partial one.
pub(super) fn rewrite(mut rounds: Vec<Vector>, matrix: &[Vector], full: usize) -> Constants {
    let half = full / 2;
    let partial: Vec<_> = rounds.drain(half..rounds.len() - half).collect();
    let corner: Vec<Vector> = matrix[1..].iter().map(|row| row[1..].to_vec()).collect();
    // The orbit of the rest of each column, and that of the first row the other way.
    let columns: Vec<Vec<Vector>> = transposed(&matrix[1..])
        .iter()
        .map(|column| orbit(&corner, column).take(partial.len() + 1).collect())
        .collect();
    let rows: Vec<_> = orbit(&inverted(transposed(&corner)), &matrix[0][1..]).take(partial.len() + 1).collect();

    let (mut round_constants, mut factors) = (Vec::new(), Vec::new());
    let (mut scale, mut waiting) = (Fr::ONE, vec![Fr::ZERO; matrix.len()]);
    let over = |value: Fr, scale: Fr| value * scale.inverse().unwrap_or_default();
    for (constants, left) in partial.iter().zip((1..=partial.len()).rev()) {
        waiting.iter_mut().zip(constants).for_each(|(sum, &constant)| *sum += constant);
        round_constants.push(over(std::mem::take(&mut waiting[0]), scale));
        waiting = apply(matrix, &waiting);
        let boxed = scale.pow([5]);
        scale = matrix[0][0] * boxed;
        factors.extend(rows[left].iter().map(|&entry| over(entry, scale)));
        factors.extend(columns[0][left - 1].iter().map(|&entry| entry * boxed));
    }

    let mut matrices = vec![matrix.to_vec(); full];
    let entering: Vec<_> = columns.iter().map(|orbit| orbit[partial.len()].clone()).collect();
    matrices[half - 1].splice(1.., transposed(&entering));
    matrices[half].iter_mut().for_each(|row| row[0] *= scale.pow([5]));
    rounds[half].iter_mut().zip(waiting).for_each(|(constant, waiting)| *constant += waiting);
    rounds[half][0] = over(rounds[half][0], scale);
    let factors = [matrices.concat().concat(), factors].concat();
    Constants { round_constants: [rounds.concat(), round_constants].concat(), factors }
}
