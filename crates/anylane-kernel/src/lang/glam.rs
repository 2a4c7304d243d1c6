//! `glam`'s vectors as elements. Each is traced as the array of its components.
#![allow(unsafe_code)]

use super::{Element, IntoOperand, IntoVal, Numeric, Sealed, Struct, Val, Xy, Xyz, Xyzw};
use crate::ir::{Field, Type};
use crate::trace::{Node, Nodes};

/// Methods of the array's `Val`, with the vector in the array's place.
macro_rules! forwarded {
    ($($method:ident($($other:ident)?) -> $result:ty;)*) => {$(
        #[doc = concat!("As `", stringify!($method), "` of an array.")]
        #[track_caller]
        pub fn $method(self $(, $other: impl IntoVal<Val = Self>)?) -> $result {
            Val(self.components().$method($($other.into_val().components())?).0)
        }
    )*};
}

macro_rules! vectors {
    ($($vector:ident: [$scalar:ident; $count:tt], $view:ident;)*) => {$(
        // The components come first and in order, whatever `glam`'s features have made of the type.
        const _: () = {
            let mut components = [0 as $scalar; $count];
            let mut index = 0;
            while index < $count {
                (components[index], index) = (index as $scalar + 1 as $scalar, index + 1);
            }
            let vector = glam::$vector::from_array(components);
            assert!(size_of_val(&vector) >= size_of_val(&components));
            // SAFETY: it is that large, and a constant that reads padding fails the build.
            let first = unsafe { (&raw const vector).cast::<[$scalar; $count]>().read_unaligned() };
            while index > 0 {
                index -= 1;
                assert!(first[index] == components[index]);
            }
        };

        // SAFETY: the constant above has checked where the components lie, and any bits are valid after them.
        unsafe impl Element for glam::$vector {
            type Traced = [Val<$scalar>; $count];

            fn describe(offset: usize, fields: &mut Vec<Field>) {
                <[$scalar; $count]>::describe(offset, fields);
            }

            #[inline]
            fn leaves(&self, take: &mut impl FnMut(u64)) {
                self.to_array().leaves(take);
            }

            fn flatten(traced: Self::Traced, nodes: &mut Nodes) {
                <[$scalar; $count]>::flatten(traced, nodes);
            }

            fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self::Traced {
                <[$scalar; $count]>::assemble(next)
            }
        }

        impl Struct for glam::$vector {
            type Fields = $view<$scalar>;

            fn fields(traced: &Self::Traced) -> &Self::Fields {
                $view::of(traced)
            }
        }

        impl Sealed for glam::$vector {}

        impl Numeric for glam::$vector {
            type Component = $scalar;
        }

        impl IntoOperand<glam::$vector> for $scalar {
            fn operand(self) -> Val<glam::$vector> {
                Val([self.into(); $count])
            }
        }

        impl IntoOperand<glam::$vector> for Val<$scalar> {
            fn operand(self) -> Val<glam::$vector> {
                Val([self; $count])
            }
        }

        impl From<Val<[$scalar; $count]>> for Val<glam::$vector> {
            fn from(components: Val<[$scalar; $count]>) -> Self {
                Val(components.0)
            }
        }

        impl Val<glam::$vector> {
            /// The vector as an array. `into` goes back.
            pub fn components(self) -> Val<[$scalar; $count]> {
                Val(self.0)
            }

            forwarded!(dot(other) -> Val<$scalar>;);
            vectors!(@cross $count);
            vectors!(@geometry $scalar);
        }
    )*};
    (@cross 3) => { forwarded!(cross(other) -> Self;); };
    (@cross $other:tt) => {};
    (@geometry f32) => { vectors!(@float f32); };
    (@geometry f64) => { vectors!(@float f64); };
    (@geometry $integer:ident) => {};
    (@float $float:ident) => {
        forwarded!(length() -> Val<$float>; distance(other) -> Val<$float>; normalize() -> Self; reflect(normal) -> Self;);
    };
}

vectors! {
    Vec2: [f32; 2], Xy; Vec3: [f32; 3], Xyz; Vec3A: [f32; 3], Xyz; Vec4: [f32; 4], Xyzw;
    DVec2: [f64; 2], Xy; DVec3: [f64; 3], Xyz; DVec4: [f64; 4], Xyzw;
    IVec2: [i32; 2], Xy; IVec3: [i32; 3], Xyz; IVec4: [i32; 4], Xyzw;
    UVec2: [u32; 2], Xy; UVec3: [u32; 3], Xyz; UVec4: [u32; 4], Xyzw;
    I64Vec2: [i64; 2], Xy; I64Vec3: [i64; 3], Xyz; I64Vec4: [i64; 4], Xyzw;
    U64Vec2: [u64; 2], Xy; U64Vec3: [u64; 3], Xyz; U64Vec4: [u64; 4], Xyzw;
}
