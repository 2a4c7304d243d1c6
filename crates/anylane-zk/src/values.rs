//! The operands of an operation, which are on the host or on the device.

use std::borrow::Cow;

use anylane_core::Result;
use anylane_kernel::lang::Element;
use anylane_runtime::internal::{context, host_slice};
use anylane_runtime::{Buffer, Session};

/// A slice, an array, a `Vec` or a [`Buffer`] of `T`.
pub trait Values<T> {
    #[doc(hidden)]
    fn data(&self) -> Data<'_, T>;
}

/// [`Values`] that an operation may change.
pub trait ValuesMut<T> {
    #[doc(hidden)]
    fn data_mut(&mut self) -> DataMut<'_, T>;
}

#[derive(Clone, Copy)]
pub enum Data<'a, T> {
    Host(&'a [T]),
    Device(&'a Buffer<T>),
}

pub enum DataMut<'a, T> {
    Host(&'a mut [T]),
    Device(&'a mut Buffer<T>),
}

macro_rules! containers {
    ($([$($generics:tt)*] $container:ty, $place:ident;)*) => {$(
        impl<T, $($generics)*> Values<T> for $container {
            fn data(&self) -> Data<'_, T> {
                Data::$place(self)
            }
        }

        impl<T, $($generics)*> ValuesMut<T> for $container {
            fn data_mut(&mut self) -> DataMut<'_, T> {
                DataMut::$place(self)
            }
        }
    )*};
}

containers! {
    [] [T], Host;
    [] Vec<T>, Host;
    [] Box<[T]>, Host;
    [const N: usize] [T; N], Host;
    [] Buffer<T>, Device;
}

impl<T, V: Values<T> + ?Sized> Values<T> for &V {
    fn data(&self) -> Data<'_, T> {
        V::data(self)
    }
}

impl<T, V: ValuesMut<T> + ?Sized> ValuesMut<T> for &mut V {
    fn data_mut(&mut self) -> DataMut<'_, T> {
        V::data_mut(self)
    }
}

impl<'a, T: Element> Data<'a, T> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Host(values) => values.len(),
            Self::Device(buffer) => buffer.len(),
        }
    }

    pub(crate) fn is_on_host(self) -> bool {
        matches!(self, Self::Host(_))
    }

    /// Fails for a buffer of another session.
    pub(crate) fn check_session(self, session: &Session) -> Result<()> {
        match self {
            Self::Host(_) => Ok(()),
            Self::Device(buffer) => context(session).owns(buffer.session()),
        }
    }

    /// The elements in host memory; a copy, if they are on a GPU.
    pub(crate) fn on_host(self) -> Result<Cow<'a, [T]>> {
        match self {
            Self::Host(values) => Ok(values.into()),
            Self::Device(buffer) if context(buffer.session()).cores_for_work().is_some() => {
                host_slice(buffer).map(Cow::from)
            }
            Self::Device(buffer) => buffer.to_vec().map(Cow::from),
        }
    }
}

impl<T> DataMut<'_, T> {
    pub(crate) fn shared(&self) -> Data<'_, T> {
        match self {
            Self::Host(values) => Data::Host(values),
            Self::Device(buffer) => Data::Device(buffer),
        }
    }
}
