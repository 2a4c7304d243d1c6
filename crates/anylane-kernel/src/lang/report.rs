//! Printing and asserting from a kernel.

use std::panic::Location;

use super::{Element, IntoVal, Scalar, Val};
use crate::ir::{Report, ReportKind, Site};
use crate::trace::{self, Node, Nodes};

/// A report as it is put together.
#[derive(Default)]
pub struct Message {
    parts: Vec<(String, Node)>,
    text: String,
}

/// What a kernel can print: the `Val` of a scalar or of arrays of them, a tuple of up to eight of those, or `()`.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot print `{Self}`",
    note = "give the `Val` of each of a struct's fields"
)]
pub trait Printable: Gaps {}

#[diagnostic::do_not_recommend]
impl<P: Gaps> Printable for P {}

/// What the tracer needs of a [`Printable`].
pub trait Gaps: Copy {
    /// Adds each value to the message, after a call of `gap`.
    fn fill(self, message: &mut Message, gap: &mut dyn FnMut(&mut Message));
}

/// An element that has a text.
pub trait Shown: Element {
    /// Adds that text.
    fn show(value: Val<Self>, message: &mut Message);
}

impl<T: Scalar> Shown for T {
    fn show(value: Val<T>, message: &mut Message) {
        message.parts.push((std::mem::take(&mut message.text), T::REPRESENTATION.widen(value.0)));
    }
}

impl<T: Shown, const N: usize> Shown for [T; N] {
    fn show(values: Val<Self>, message: &mut Message) {
        message.text.push('[');
        for (index, value) in values.into_iter().enumerate() {
            message.text += if index > 0 { ", " } else { "" };
            T::show(value, message);
        }
        message.text.push(']');
    }
}

impl Gaps for () {
    fn fill(self, _: &mut Message, _: &mut dyn FnMut(&mut Message)) {}
}

impl<T: Shown> Gaps for Val<T> {
    fn fill(self, message: &mut Message, gap: &mut dyn FnMut(&mut Message)) {
        gap(message);
        T::show(self, message);
    }
}

macro_rules! tuple {
    ($($member:ident $index:tt $_spare:ident),*) => {
        impl<$($member: Gaps),*> Gaps for ($($member,)*) {
            fn fill(self, message: &mut Message, gap: &mut dyn FnMut(&mut Message)) {
                $(self.$index.fill(message, gap);)*
            }
        }
    };
}
crate::for_each_tuple!(tuple);

fn send(kind: ReportKind, start: String, format: &str, values: impl Printable, site: Site) {
    let (mut message, mut pieces, mut given) = (Message { text: start, ..Message::default() }, format.split("{}"), 0);
    values.fill(&mut message, &mut |message| {
        message.text += pieces.next().unwrap_or_default();
        given += 1;
    });
    let gaps = format.matches("{}").count();
    if gaps != given {
        trace::fail(site, format_args!("{format:?} has {gaps} of `{{}}`, and there are {given} values"));
    }
    let scalars: Nodes = message.parts.iter().map(|part| part.1).collect();
    trace::check_all(&scalars, site);
    let parts = message.parts.into_iter().map(|(before, scalar)| (before, scalar.ty())).collect();
    trace::report(Report { kind, parts, end: message.text + pieces.next().unwrap_or_default() }, &scalars);
}

/// Prints `format`, with one of `values` for each `{}`, and a new line.
///
/// The lines go to standard output when the launch has ended, in the order of the invocations. A launch keeps 1 MiB of
/// them, at 8 bytes for each and the size of its values, and says so if it has dropped any.
#[track_caller]
pub fn print_line(format: &str, values: impl Printable) {
    send(ReportKind::Line, String::new(), format, values, Location::caller());
}

/// Makes the launch an error wherever `condition` is false. The error names this line and one such invocation, and has
/// `format` with one of `values` for each `{}`. The kernel still runs to its end.
#[track_caller]
pub fn ensure(condition: impl IntoVal<Val = Val<bool>>, format: &str, values: impl Printable) {
    let site = Location::caller();
    trace::only_if(!condition.into_val().node(), || {
        send(ReportKind::Assertion, format!("{site}: "), format, values, site)
    });
}
