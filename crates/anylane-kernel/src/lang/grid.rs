//! Inputs of two and three dimensions.

use super::{Declare, Element, Input, IntoVal, Val, select};
use crate::ir::{Site, Uniform};
use crate::trace;

/// The element at some coordinates, each with the size of its axis, from the slowest axis on; zero outside.
#[track_caller]
fn at<T: Element>(elements: Input<T>, axes: &[(Val<i32>, Val<i32>)]) -> Val<T> {
    let is_inside = axes.iter().fold(Val::from(true), |all, &(at, size)| all & at.cast::<u32>().lt(size.cast::<u32>()));
    elements.read_or_zero(select(is_inside, offset(axes.iter().copied()), u32::MAX))
}

/// As [`at`]; outside, the nearest element on the edge.
#[track_caller]
fn at_clamped<T: Element>(elements: Input<T>, axes: &[(Val<i32>, Val<i32>)]) -> Val<T> {
    elements.read(offset(axes.iter().map(|&(at, size)| (at.clamp(0, size - 1), size))))
}

/// As [`at`], where each edge is joined to the opposite one.
#[track_caller]
fn at_wrapped<T: Element>(elements: Input<T>, axes: &[(Val<i32>, Val<i32>)]) -> Val<T> {
    elements.read(offset(axes.iter().map(|&(at, size)| (at.rem_euclid(size), size))))
}

fn offset(axes: impl Iterator<Item = (Val<i32>, Val<i32>)>) -> Val<u32> {
    axes.fold(Val::zero(), |outer, (at, size)| outer * size.cast::<u32>() + at.cast::<u32>())
}

macro_rules! readers {
    ($place:literal; $($axis:ident),*; $($slowest_first:ident $size:ident),*) => {
        readers!(@one at, $place, "zero"; $($axis),*; $($slowest_first $size),*);
        readers!(@one at_clamped, $place, "the nearest one on the edge"; $($axis),*; $($slowest_first $size),*);
        readers!(@one at_wrapped, $place, "as if the grid were repeated"; $($axis),*; $($slowest_first $size),*);
    };
    (@one $method:ident, $place:literal, $outside:literal; $($axis:ident),*; $($slowest_first:ident $size:ident),*) => {
        #[doc = concat!("The element in ", $place, "; outside, ", $outside, ".")]
        #[track_caller]
        pub fn $method(&self, $($axis: impl IntoVal<Val = Val<i32>>),*) -> Val<T> {
            $method(self.elements, &[$(($slowest_first.into_val(), self.$size())),*])
        }
    };
}

/// A slice or a buffer that the kernel reads as rows of one width, such as an image.
#[derive(Clone, Copy)]
pub struct Input2d<T> {
    elements: Input<T>,
    width: Val<u32>,
}

impl<T: Element> Declare for Input2d<T> {
    fn declare(site: Site) -> Self {
        Self { elements: Input::declare(site), width: Val(trace::uniform(Uniform::Width)) }
    }
}

impl<T: Element> Input2d<T> {
    /// The number of columns.
    pub fn width(&self) -> Val<i32> {
        self.width.cast()
    }

    /// The number of rows.
    pub fn height(&self) -> Val<i32> {
        (self.elements.len() / self.width).cast()
    }

    readers!("column `x` of row `y`"; x, y; y height, x width);
}

/// A slice or a buffer that the kernel reads as layers of one height, of rows of one width.
#[derive(Clone, Copy)]
pub struct Input3d<T> {
    elements: Input<T>,
    width: Val<u32>,
    height: Val<u32>,
}

impl<T: Element> Declare for Input3d<T> {
    fn declare(site: Site) -> Self {
        let Input2d { elements, width } = Input2d::declare(site);
        Self { elements, width, height: Val(trace::uniform(Uniform::Height)) }
    }
}

impl<T: Element> Input3d<T> {
    /// The number of columns.
    pub fn width(&self) -> Val<i32> {
        self.width.cast()
    }

    /// The number of rows in a layer.
    pub fn height(&self) -> Val<i32> {
        self.height.cast()
    }

    /// The number of layers.
    pub fn depth(&self) -> Val<i32> {
        (self.elements.len() / self.width / self.height).cast()
    }

    readers!("column `x` of row `y` of layer `z`"; x, y, z; z depth, y height, x width);
}
