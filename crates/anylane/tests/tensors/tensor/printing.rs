//! Tensors as text. Each expected text is what NumPy 2.4 prints.

use anylane::prelude::*;
use anylane::tensor::DType::*;

use super::twin::Twin;

#[test]
fn tensors_print_as_in_numpy() -> Result<()> {
    let listed = |shape: &[usize], values: &[f64]| Twin { shape: shape.to_vec(), values: values.to_vec() };
    let counted = |shape: &[usize], step: f64| Twin {
        shape: shape.to_vec(),
        values: (0..shape.iter().product()).map(|n: usize| n as f64 * step).collect(),
    };
    let cases = [
        (I32, counted(&[2, 3], 1.0).map(|x| x - 2.0), "[[-2 -1  0]\n [ 1  2  3]]"),
        (F32, listed(&[3], &[1.5, -2.0, 1.0 / 3.0]), "[ 1.5        -2.          0.33333334]"),
        (F64, listed(&[3], &[1e-5, 1.0, 1000.25]), "[1.00000e-05 1.00000e+00 1.00025e+03]"),
        (F32, listed(&[3], &[f64::NAN, f64::NEG_INFINITY, 2.5]), "[ nan -inf  2.5]"),
        (Bool, listed(&[2], &[1.0, 0.0]), "[ True False]"),
        (F32, listed(&[], &[2.5]), "2.5"),
        (F64, listed(&[], &[3.0]), "3.0"),
        (F64, listed(&[], &[1e20]), "1e+20"),
        (F64, listed(&[2, 0], &[]), "[]"),
        (U8, counted(&[2, 2, 2], 1.0), "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]"),
        (F16, listed(&[2], &[0.1, 0.25]), "[0.1  0.25]"),
        (F32, listed(&[2], &[1e10, 1.0]), "[1.e+10 1.e+00]"),
        (F64, listed(&[3], &[0.0, 1.0, 100.0]), "[  0.   1. 100.]"),
        (F32, counted(&[1001], 0.125), "[  0.      0.125   0.25  ... 124.75  124.875 125.   ]"),
        (
            I64,
            counted(&[16], 100.0),
            "[   0  100  200  300  400  500  600  700  800  900 1000 1100 1200 1300\n 1400 1500]",
        ),
        (
            I64,
            counted(&[40, 50], 1.0),
            "[[   0    1    2 ...   47   48   49]\n [  50   51   52 ...   97   98   99]\n [ 100  101  102 ...  147  148  149]\n ...\n \
             [1850 1851 1852 ... 1897 1898 1899]\n [1900 1901 1902 ... 1947 1948 1949]\n [1950 1951 1952 ... 1997 1998 1999]]",
        ),
    ];
    for (dtype, twin, text) in cases {
        assert_eq!(twin.view(&Session::on(&Device::cpu())?, dtype).to_string(), text);
    }
    Ok(())
}

#[test]
fn a_precision_is_followed() -> Result<()> {
    let tensor =
        Twin { shape: vec![3], values: vec![1.0 / 3.0, -20.0, 2.5] }.tensor(&Session::on(&Device::cpu())?, F32);
    assert_eq!(format!("{tensor:.2}"), "[  0.33 -20.00   2.50]");
    Ok(())
}
