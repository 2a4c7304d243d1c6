//! Vectors: arrays of numbers with named components and geometry.

use std::ops::Deref;

use super::{Element, Flatten, Float, IntoVal, Number, Val, select};
use crate::math::norm;
use crate::trace::Node;

macro_rules! vectors {
    ($($make:ident $view:ident $count:literal: $first:ident $($rest:ident)*;)*) => {$(
        #[doc = concat!("The components of a `Val<[T; ", $count, "]>`, to which it derefs.")]
        #[derive(Clone, Copy, Debug)]
        #[repr(C)]
        #[allow(missing_docs)]
        pub struct $view<T: Element> {
            pub $first: Val<T>,
            $(pub $rest: Val<T>,)*
        }

        impl<T: Element> $view<T> {
            #[allow(unsafe_code)]
            pub(super) fn of(components: &[Val<T>; $count]) -> &Self {
                // SAFETY: a `repr(C)` struct of fields of one type has the layout of an array of them.
                unsafe { &*(&raw const *components).cast() }
            }
        }

        impl<T: Element> Deref for Val<[T; $count]> {
            type Target = $view<T>;

            fn deref(&self) -> &$view<T> {
                $view::of(&self.0)
            }
        }

        #[doc = concat!("A vector of ", $count, " components.")]
        pub fn $make<T: Element>(
            $first: impl IntoVal<Val = Val<T>>,
            $($rest: impl IntoVal<Val = Val<T>>,)*
        ) -> Val<[T; $count]> {
            Val([$first.into_val(), $($rest.into_val()),*])
        }
    )*};
}

vectors! {
    vec2 Xy 2: x y;
    vec3 Xyz 3: x y z;
    vec4 Xyzw 4: x y z w;
}

macro_rules! swizzles {
    ($count:literal: $($name:ident [$($index:literal)*]),*) => {
        /// The usual swizzles; [`swizzle`](Self::swizzle) gives any other.
        #[allow(missing_docs)]
        impl<T: Element> Val<[T; $count]> {$(
            pub fn $name(self) -> Val<[T; [$($index),*].len()]> {
                self.swizzle([$($index),*])
            }
        )*}
    };
}

swizzles!(2: yx [1 0]);
swizzles!(3: xy [0 1], xz [0 2], yz [1 2], yx [1 0], yzx [1 2 0], zxy [2 0 1], zyx [2 1 0]);
swizzles!(4: xy [0 1], zw [2 3], xyz [0 1 2], zyx [2 1 0], zyxw [2 1 0 3], wzyx [3 2 1 0]);

impl<T: Element> Val<[T; 2]> {
    /// The vector with a third component.
    pub fn extend(self, z: impl IntoVal<Val = Val<T>>) -> Val<[T; 3]> {
        vec3(self.x, self.y, z)
    }
}

impl<T: Element> Val<[T; 3]> {
    /// The vector with a fourth component.
    pub fn extend(self, w: impl IntoVal<Val = Val<T>>) -> Val<[T; 4]> {
        vec4(self.x, self.y, self.z, w)
    }
}

impl<T: Number, const N: usize> Val<[T; N]> {
    /// The sum of the components' products, from first to last.
    #[track_caller]
    pub fn dot(self, other: impl IntoVal<Val = Self>) -> Val<T> {
        (self * other.into_val()).into_iter().sum()
    }
}

impl<T: Number> Val<[T; 3]> {
    /// The cross product.
    #[track_caller]
    pub fn cross(self, other: impl IntoVal<Val = Self>) -> Self {
        let (a, b) = (self, other.into_val());
        Val([a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x])
    }
}

impl<T: Float, const N: usize> Val<[T; N]> {
    /// The Euclidean length. It is right even where the components' squares would overflow or vanish.
    #[track_caller]
    pub fn length(self) -> Val<T> {
        Val(norm::length(T::REPRESENTATION.ty(), &self.nodes()))
    }

    /// The distance to another point.
    #[track_caller]
    pub fn distance(self, other: impl IntoVal<Val = Self>) -> Val<T> {
        (self - other.into_val()).length()
    }

    /// The vector of length 1 in this direction. The zero vector has none, and gives NaNs.
    #[track_caller]
    pub fn normalize(self) -> Self {
        Self::from_nodes(&norm::normalize(T::REPRESENTATION.ty(), &self.nodes()))
    }

    /// This direction after a mirror whose `normal` has length 1.
    #[track_caller]
    pub fn reflect(self, normal: impl IntoVal<Val = Self>) -> Self {
        let normal = normal.into_val();
        let along = self.dot(normal);
        self - normal * (along + along)
    }

    /// This direction after a surface, where `ratio` is the old refractive index over the new; zero under total
    /// reflection. The direction and the `normal` have length 1.
    #[track_caller]
    pub fn refract(self, normal: impl IntoVal<Val = Self>, ratio: impl IntoVal<Val = Val<T>>) -> Self {
        let (normal, ratio) = (normal.into_val(), ratio.into_val());
        let one = Val::<T>(Node::number(ratio.node().ty(), 1));
        let cosine = self.dot(normal);
        let squared = one - ratio * ratio * (one - cosine * cosine);
        let bent = self * ratio - normal * (ratio * cosine + squared.max(Val::<T>::zero()).sqrt());
        select(squared.lt(Val::<T>::zero()), Self::zero(), bent)
    }
}
