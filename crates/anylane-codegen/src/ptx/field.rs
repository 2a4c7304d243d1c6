//! Montgomery arithmetic in PTX, on carry chains.
//!
//! A chain is all sums or all differences, since the assembler keeps a borrow inverted.

use anylane_kernel::ir::{FieldOperation, Montgomery, Op, Program, Type, Value};

use super::{Printer, name};

const ZERO: &str = "0";

/// The most products of words that are printed in line: those of sixteen 381-bit products, an addition in G1.
const INLINED_PRODUCTS: usize = 16 * 12 * 12;

/// Whether the field arithmetic of `program` would overflow the instruction cache, unless it becomes calls.
pub(super) fn is_too_long(program: &Program) -> bool {
    let mut products = 0;
    program.walk(|instruction| {
        if let Op::Field(FieldOperation::Mul, _) = instruction.op {
            products += instruction.results.len().pow(2);
        }
    });
    products > INLINED_PRODUCTS
}

/// Two words of a row.
enum Term<'a> {
    /// Its two links assemble to one wide product.
    Product(&'a str, &'a str),
    /// Primes with many roots of unity have words that need no product.
    Known([&'a str; 2]),
}

/// A carry chain that is being printed.
struct Chain<'a, 'p> {
    printer: &'a mut Printer<'p>,
    started: bool,
}

impl Chain<'_, '_> {
    /// The next link, where `operation` is `add`, `sub`, `mad.lo` or `mad.hi`.
    fn link(&mut self, operation: &str, operands: &[&str]) -> String {
        let (stem, half) = operation.split_at(3);
        let carried = if std::mem::replace(&mut self.started, true) { "c" } else { "" };
        self.printer.compute(Type::U32, &format!("{stem}{carried}{half}.cc.u32"), operands.join(", "))
    }

    fn links(&mut self, operation: &str, a: &[String], b: &[String]) -> Vec<String> {
        a.iter().zip(b).map(|(a, b)| self.link(operation, &[a, b])).collect()
    }

    /// Adds every other one of `terms` to `sum`, two words each.
    fn terms(&mut self, sum: &mut [String], terms: &[Term<'_>]) {
        for (pair, term) in sum.chunks_mut(2).zip(terms.iter().step_by(2)) {
            for (half, place) in pair.iter_mut().enumerate() {
                *place = match *term {
                    Term::Product(a, b) => self.link(["mad.lo", "mad.hi"][half], &[a, b, place]),
                    Term::Known(halves) => self.link("add", &[place, halves[half]]),
                };
            }
        }
    }

    /// Runs the carry out through `sum`.
    fn absorb(&mut self, sum: &mut [String]) {
        sum.iter_mut().for_each(|place| *place = self.link("add", &[place, ZERO]));
    }
}

impl<'p> Printer<'p> {
    fn chain(&mut self) -> Chain<'_, 'p> {
        Chain { printer: self, started: false }
    }

    /// The words of the result, from those of both operands.
    pub(super) fn field(&mut self, operation: FieldOperation, field: &Montgomery, operands: &[Value]) -> Vec<String> {
        let operands: Vec<String> = operands.iter().map(|&word| name(word)).collect();
        let (a, b) = operands.split_at(operands.len() / 2);
        let modulus: Vec<String> = field.words().map(|word| format!("{word:#x}")).collect();
        match operation {
            FieldOperation::Add => {
                let sum = self.sum(field, a, b, ZERO);
                self.reduce(&sum, &modulus)
            }
            FieldOperation::Sub => {
                let mut chain = self.chain();
                let (difference, negative) = (chain.links("sub", a, b), chain.link("sub", &[ZERO, ZERO]));
                let mask = |word| self.compute(Type::U32, "and.b32", format_args!("{negative}, {word}"));
                let correction: Vec<String> = modulus.iter().map(mask).collect();
                self.chain().links("add", &difference, &correction)
            }
            FieldOperation::Mul => {
                let product = self.product(field, a, b, &modulus);
                self.reduce(&product, &modulus)
            }
        }
    }

    /// The words of `a + b`, and then `top` plus their carry.
    fn sum(&mut self, field: &Montgomery, a: &[String], b: &[String], top: &str) -> Vec<String> {
        let mut chain = self.chain();
        let mut sum = chain.links("add", a, b);
        sum.push(if field.has_spare_bit() { ZERO.into() } else { chain.link("add", &[top, ZERO]) });
        sum
    }

    /// Brings `value`, which has one more word than the modulus, from below twice that to below it.
    fn reduce(&mut self, value: &[String], modulus: &[String]) -> Vec<String> {
        let mut chain = self.chain();
        let (less, negative) = (chain.links("sub", value, modulus), chain.link("sub", &[&value[modulus.len()], ZERO]));
        let stays = self.compute(Type::Bool, "setp.ne.u32", format_args!("{negative}, 0"));
        let choose = |(less, value)| self.compute(Type::U32, "selp.b32", format_args!("{value}, {less}, {stays}"));
        less.iter().zip(value).map(choose).collect()
    }

    /// The Montgomery product `a * b / R`, below twice the modulus, by coarsely integrated operand scanning (CIOS).
    ///
    /// A wide product needs an aligned pair of registers, so the sum is kept as two numbers: one takes the products
    /// at an even distance from the row's first word, and the other those at an odd one. They swap after each row.
    fn product(&mut self, field: &Montgomery, a: &[String], b: &[String], modulus: &[String]) -> Vec<String> {
        // A row's sum is below 2^33 times the modulus, so it reaches this far past the row's first word.
        let (len, reach) = (a.len(), a.len() + if field.has_spare_bit() { 1 } else { 2 });
        let [mut even, mut odd] = [(); 2].map(|()| vec![ZERO.to_owned(); 2 * len + 1]);
        for (row, factor) in b.iter().enumerate() {
            let mut add_row = |printer: &mut Self, terms: &[Term<'_>], merges: bool| {
                let mut chain = printer.chain();
                if merges {
                    even[row] = chain.link("add", &[&even[row], &odd[row]]);
                }
                chain.terms(&mut odd[row + 1..], &terms[1..]);
                chain.absorb(&mut odd[row + len + 1..row + reach]);
                let mut chain = printer.chain();
                chain.terms(&mut even[row..], terms);
                chain.absorb(&mut odd[row + len..row + reach]);
                even[row].clone()
            };
            let lowest = add_row(self, &a.iter().map(|word| Term::Product(word, factor)).collect::<Vec<_>>(), row > 0);
            let multiple = match field.inverse as u32 {
                // The assembler would fold a plain negation into the products, and then leave their halves apart.
                u32::MAX => self.chain().link("sub", &[ZERO, &lowest]),
                inverse => self.compute(Type::U32, "mul.lo.u32", format_args!("{lowest}, {inverse:#x}")),
            };
            let times_all_ones = field.words().any(|word| word == u32::MAX).then(|| {
                let mut chain = self.chain();
                [chain.link("sub", &[ZERO, &multiple]), chain.link("sub", &[&multiple, ZERO])]
            });
            let terms = field.words().zip(modulus).map(|(word, name)| match (word, &times_all_ones) {
                (0, _) => Term::Known([ZERO; 2]),
                (1, _) => Term::Known([&multiple, ZERO]),
                (u32::MAX, Some([low, high])) => Term::Known([low, high]),
                _ => Term::Product(name, &multiple),
            });
            add_row(self, &terms.collect::<Vec<_>>(), false);
            std::mem::swap(&mut even, &mut odd);
        }
        self.sum(field, &even[len..2 * len], &odd[len..2 * len], &even[2 * len])
    }
}
