//! The host's matrix product, for one tile's block.

use std::borrow::Cow;

use crate::tensor::DType;
use crate::tensor::number::Number;

pub(super) struct Matrix<'a, N: Clone> {
    pub(super) elements: Cow<'a, [N]>,
    pub(super) row_stride: usize,
    pub(super) column_stride: usize,
}

/// Adds `a·b` to `sums`, whose rows are `stride` apart. The sizes are rows, inner elements and columns,
/// and none is 0.
pub(super) fn multiply_add<N: Number>(
    a: &Matrix<'_, N>,
    b: &Matrix<'_, N>,
    sums: &mut [N],
    stride: usize,
    sizes: [usize; 3],
) {
    let [rows, inner, columns] = sizes;
    if N::DTYPE == DType::F32 {
        return multiply_add_f32(a, b, bytemuck::cast_slice_mut(sums), stride, sizes);
    }
    for (row, k) in (0..rows).flat_map(|row| (0..inner).map(move |k| (row, k))) {
        let factor = a.elements[row * a.row_stride + k * a.column_stride];
        for (column, sum) in sums[row * stride..][..columns].iter_mut().enumerate() {
            *sum = sum.plus(factor.times(b.elements[k * b.row_stride + column * b.column_stride]));
        }
    }
}

/// `matrixmultiply` picks the host's vector instructions at run time, and has only a raw interface.
/// docs/performance.md has what it gains over the plain loop above.
#[allow(unsafe_code)]
fn multiply_add_f32<N: Number>(
    a: &Matrix<'_, N>,
    b: &Matrix<'_, N>,
    sums: &mut [f32],
    stride: usize,
    [rows, inner, columns]: [usize; 3],
) {
    let checked = |matrix: &Matrix<'_, N>, rows: usize, columns: usize| {
        let elements: &[f32] = bytemuck::cast_slice(&matrix.elements);
        assert!(
            (rows - 1) * matrix.row_stride + (columns - 1) * matrix.column_stride < elements.len()
        );
        (elements.as_ptr(), matrix.row_stride as isize, matrix.column_stride as isize)
    };
    assert!(
        rows * inner * columns > 0
            && columns <= stride
            && (rows - 1) * stride + columns <= sums.len()
    );
    let (a, b) = (checked(a, rows, inner), checked(b, inner, columns));
    // SAFETY: the assertions keep the last element of each matrix within its slice, and the rows of
    // `sums` apart; `sums` is borrowed mutably, so it overlaps neither operand.
    unsafe {
        matrixmultiply::sgemm(
            rows,
            inner,
            columns,
            1.0,
            a.0,
            a.1,
            a.2,
            b.0,
            b.1,
            b.2,
            1.0,
            sums.as_mut_ptr(),
            stride as isize,
            1,
        );
    }
}
