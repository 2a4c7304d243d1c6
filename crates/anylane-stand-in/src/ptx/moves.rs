//! Lowers the instructions that move, compare and select values, and that take and convert addresses.

use super::Checked;
use super::builder::{Builder, Place, Symbol};
use super::lanes::{self, Register, SINK, Target};
use super::rounding::Format;
use super::statement::{Operand, Statement};
use super::types::{F32, Kind, PREDICATE, Space, Type};

const VALUES: &str = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";

// The outcomes of a comparison, one bit each.
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

/// The outcomes for which a comparison holds.
fn outcomes(comparison: &str) -> u64 {
    match comparison {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        _ => outcomes(&comparison[..2]) | UNORDERED,
    }
}

#[inline(always)]
fn outcome<T: Ord>(a: T, b: T) -> u64 {
    u64::from(a < b) | u64::from(a == b) << 1 | u64::from(a > b) << 2
}

impl Builder<'_> {
    /// The variable that an operand names, with the displacement added to its address.
    fn variable(&mut self, operand: &Operand<'_>) -> Option<Place> {
        let (name, offset) = match *operand {
            Operand::Name(name) => (name, 0),
            Operand::Displaced(name, offset) => (name, offset),
            _ => return None,
        };
        let Ok(Symbol::Variable(place)) = self.symbol(name) else { return None };
        Some(Place { address: place.address.wrapping_add_signed(offset), ..place })
    }

    pub fn mov(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        let kind = if statement.flag("pred") { PREDICATE } else { statement.kind(VALUES)? };
        let piece = |count: usize| match kind.kind {
            Kind::Bits if matches!(count, 2 | 4) && kind.size() >= count => {
                Ok(Type { width: kind.width / count as u32, ..kind })
            }
            _ => Err(format!("{kind} does not split into {count}")),
        };
        let work = match statement.exactly()? {
            [Operand::Vector(pieces), whole] => {
                let (piece, mut targets) = (piece(pieces.len())?, [Target::SINK; 4]);
                for (target, operand) in targets.iter_mut().zip(pieces) {
                    *target = self.target_or_sink(operand, piece, false)?;
                }
                let split = move |[whole]: [u64; 1]| [0, 1, 2, 3].map(|index| whole.wrapping_shr(index * piece.width));
                lanes::map_moving(targets, [self.source(whole, kind)?], split)
            }
            [whole, Operand::Vector(pieces)] => {
                let (piece, target) = (piece(pieces.len())?, [self.target(whole, kind)?]);
                let sources = pieces.iter().map(|operand| self.source(operand, piece));
                let (width, mask) = (piece.width, piece.mask());
                let join = move |low: u64, high: u64| low & mask | high << width;
                match sources.collect::<Checked<Vec<Register>>>()?[..] {
                    [a, b, c, d] => {
                        lanes::map_moving(target, [a, b, c, d], move |[a, b, c, d]| [join(a, join(b, join(c, d)))])
                    }
                    ref two => lanes::map_moving(target, [two[0], two[1]], move |[a, b]| [join(a, b)]),
                }
            }
            [target, source] => {
                let source = match (self.special(source, kind), self.variable(source)) {
                    (Some(register), _) => register,
                    (_, Some(place)) if kind.is_float() || kind.width < 32 || place.address > kind.mask() => {
                        return Err(format!("the address does not fit {kind}"));
                    }
                    (_, Some(place)) => self.constant(place.address),
                    _ => self.source(source, kind)?,
                };
                lanes::map_moving([self.target(target, kind)?], [source], |values| values)
            }
        };
        self.frame.reads.clear();
        self.emit(work);
        Ok(())
    }

    pub fn convert_address(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        let (from_generic, space, kind) = (statement.flag("to"), statement.space(), statement.kind("u64")?);
        match space {
            Space::Generic => return Err("needs a state space".into()),
            Space::Parameter => self.require(77, 70)?,
            _ => {}
        }
        let [target, source] = statement.exactly()?;
        let source = match self.variable(source) {
            Some(place) if place.space == space && !from_generic => self.constant(place.address),
            Some(_) => return Err("the variable is in another state space".into()),
            None => self.source(source, kind)?,
        };
        let shift = if from_generic { space.window().wrapping_neg() } else { space.window() };
        let target = self.target(target, kind)?;
        self.emit(lanes::map([target], [source], move |[address]| [address.wrapping_add(shift)]));
        Ok(())
    }

    /// Only the value that is chosen need be defined.
    pub fn select(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        let kind = statement.kind(VALUES)?;
        let sources @ [first, second, condition] = self.sources(statement, [kind, kind, PREDICATE])?;
        let target = self.target(&statement.operands[0], kind)?;
        let work = lanes::map([target], sources, |[a, b, condition]| [if condition & 1 == 1 { a } else { b }]);
        self.frame.reads = vec![condition];
        self.emit(Box::new(move |batch, spaces, active| {
            let (first, second) = (batch.written[first], batch.written[second]);
            let chosen = if active & !(first & second) == 0 { 0 } else { batch.truths(condition) };
            work(batch, spaces, active)?;
            batch.define(target.register, active, first & chosen | second & !chosen);
            Ok(())
        }));
        Ok(())
    }

    pub fn compare(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        let kind = statement.kind(VALUES)?;
        let holds = outcomes(statement.required(match kind.kind {
            Kind::Bits => "eq ne",
            Kind::Signed => "eq ne lt le gt ge",
            Kind::Unsigned => "eq ne lt le gt ge lo ls hi hs",
            _ => "eq ne lt le gt ge equ neu ltu leu gtu geu num nan",
        })?);
        let (flushes, logic) = (kind == F32 && statement.flag("ftz"), statement.choice("and or xor"));
        let [a, b, other] = if logic.is_some() {
            self.sources(statement, [kind, kind, PREDICATE])?
        } else {
            let [a, b] = self.sources(statement, [kind; 2])?;
            [a, b, self.constant(1)]
        };
        let targets = self.target_pair(&statement.operands[0], PREDICATE)?;
        let plain = logic.is_none() && targets[1].register == SINK;
        let result = if plain { targets[0] } else { Target { register: self.new_register(""), keep: 1 } };
        self.emit(if kind.is_float() {
            let format = Format::of(kind);
            lanes::map([result], [a, b], move |[a, b]| {
                let ordered = outcome(format.rank(format.flush(a, flushes)), format.rank(format.flush(b, flushes)));
                [u64::from(holds & if format.is_nan(a) | format.is_nan(b) { UNORDERED } else { ordered } != 0)]
            })
        } else {
            let sign = kind.sign();
            lanes::map([result], [a, b], move |[a, b]| [u64::from(holds & outcome(a ^ sign, b ^ sign) != 0)])
        });
        if !plain {
            let table: u64 = match logic {
                Some("or") => 0b1110,
                Some("xor") => 0b0110,
                _ => 0b1000,
            };
            self.emit(lanes::map(targets, [result.register, other], move |[test, other]| {
                [test, !test].map(|test| table >> ((test & 1) << 1 | other & 1))
            }));
        }
        Ok(())
    }
}
