//! What compiled code leaves to the host's own: products in large fields, and asking whether to give up.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anylane_kernel::interpret::Interrupt;
use anylane_kernel::ir::{FieldOperation, Instruction, Montgomery, Op, Type, VectorOp, WordArithmetic, WordLanes};
use anylane_kernel::trace::{self, Node, Nodes};

use super::body::{Body, unlikely};
use super::elements::{Address, fetch, keep};

/// Declares a function as compiled code calls it, which on x86-64 is the same on every system.
macro_rules! callee {
    ($(#[$doc:meta])* unsafe fn $name:ident $parameters:tt -> u32 $body:block) => {
        $(#[$doc])*
        #[cfg(target_arch = "x86_64")]
        unsafe extern "sysv64" fn $name $parameters -> u32 $body

        $(#[$doc])*
        #[cfg(not(target_arch = "x86_64"))]
        unsafe extern "C" fn $name $parameters -> u32 $body
    };
}

/// The products of some lanes in one field. Each word of the factors and the result is a row of those lanes.
pub struct Multiplier {
    field: &'static Montgomery,
    lanes: u32,
    arithmetic: WordArithmetic,
    places: Vec<usize>,
}

callee! {
    /// # Safety
    /// The rows lie from `rows` on.
    unsafe fn multiply(multiplier: &Multiplier, rows: *mut u8) -> u32 {
        for lane in (0..multiplier.lanes as usize).step_by(WordLanes::COUNT) {
            let lanes = WordLanes { start: rows.wrapping_add(4 * lane), places: &multiplier.places };
            // SAFETY: the caller vouches for the rows.
            unsafe { multiplier.arithmetic.apply(FieldOperation::Mul, lanes) };
        }
        0
    }
}

/// What a thread's loops without a bound ask.
pub struct Polling<'a> {
    /// Whom they ask.
    pub interrupt: &'a Interrupt<'a>,
    /// A panic of the user's hook, which cannot unwind through compiled code.
    pub panic: Cell<Option<Box<dyn Any + Send>>>,
}

callee! {
    /// The fuel until the next question; none, if loops must give up.
    unsafe fn refuel(polling: &Polling<'_>, _unused: usize) -> u32 {
        let outcome = polling.panic.take().map_or_else(|| catch_unwind(AssertUnwindSafe(|| polling.interrupt.ask())), Err);
        if outcome.map_err(|panic| polling.panic.set(Some(panic))) == Ok(false) { Interrupt::PERIOD } else { 0 }
    }
}

fn call(function: *const (), arguments: [Node; 2]) -> Node {
    let function = Node::number(Type::U64, function.expose_provenance() as u64);
    trace::emit(Op::Vector(VectorOp::Call), &[function, arguments[0], arguments[1]], &[Type::U32])[0]
}

impl Body<'_, '_> {
    pub fn field_product(&self, field: &'static Montgomery, step: &Instruction) -> Nodes {
        let (lanes, words, zero) = (self.lanes.max(WordLanes::COUNT as u32), step.results.len(), Node::zero(Type::U32));
        let mut multipliers = self.context.multipliers.borrow_mut();
        let known =
            multipliers.iter().position(|known| (known.field, known.lanes) == (field, lanes)).unwrap_or_else(|| {
                let places = (0..3 * words).map(|word| 4 * lanes as usize * word).collect();
                multipliers.push(
                    Multiplier {
                        field,
                        lanes,
                        arithmetic: WordArithmetic::new(field, self.context.options.level),
                        places,
                    }
                    .into(),
                );
                multipliers.len() - 1
            });
        let rows = self.context.frame.borrow_mut().scratch(4 * lanes * 3 * words as u32);
        let row = |word: usize| rows + multipliers[known].places[word] as u32;
        step.operands
            .iter()
            .enumerate()
            .for_each(|(word, &operand)| keep(row(word), zero, self.lanes, self.vector(operand)));
        let multiplier = Node::number(Type::U64, std::ptr::from_ref(&*multipliers[known]).expose_provenance() as u64);
        call(multiply as *const (), [multiplier, Address::in_frame(rows, 0).number()]);
        let lanes = if self.forms.is_uniform(step.results[0]) { 1 } else { self.lanes };
        (2 * words..3 * words).map(|word| fetch(row(word), zero, lanes, Type::U32)).collect()
    }

    /// Burns one turn's fuel, and says whether there is no more.
    pub fn poll(&self) -> Node {
        let (header, zero) = (self.context.frame.borrow().header, Node::zero(Type::U32));
        let fuel = fetch(4 * header.fuel, zero, 1, Type::U32);
        let ask =
            || Nodes::from_slice(&[call(refuel as *const (), [trace::uniform_at(header.interrupt, Type::U64); 2])]);
        let fuel = trace::branch(unlikely(fuel.le(1)), ask, || Nodes::from_slice(&[fuel - 1]))[0];
        keep(4 * header.fuel, zero, 1, fuel);
        fuel.eq(0)
    }
}
