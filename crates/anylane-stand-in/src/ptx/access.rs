//! Lowers loads, stores and atomic operations.

use super::Checked;
use super::builder::{Builder, Place, Symbol};
use super::float::{single, single_result};
use super::lanes::{LANES, Mask, Register, Target, Work, each};
use super::rounding::Format;
use super::spaces::Access;
use super::statement::{Operand, Statement};
use super::types::{F32, F64, Kind, Space, Type, extend};
use crate::status::{Fault, INVALID_ADDRESS_SPACE};

const TYPES: &str = "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64";
const SCOPES: &str = "cta gpu sys";

#[derive(Clone, Copy)]
struct Address {
    base: Register,
    offset: u64,
    space: Space,
    /// Every thread finds the same bytes here.
    uniform: bool,
}

/// The active lanes, from `first` round to the one before it.
fn rotated(active: Mask, first: u32) -> impl Iterator<Item = usize> {
    each(active.rotate_right(first)).map(move |lane| (lane + first as usize) % LANES)
}

#[inline(always)]
fn read(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

fn load_sized<const SIZE: usize>(address: Address, targets: Vec<Target>, sign: u64) -> Work {
    let access = Access { space: address.space, size: SIZE * targets.len(), writes: false };
    Box::new(move |batch, spaces, active| {
        for lane in each(active) {
            let at = batch.values[address.base][lane].wrapping_add(address.offset);
            let bytes = spaces.locate(&mut batch.local, lane, access, at)?;
            let elements = targets.iter().zip(bytes.as_chunks::<SIZE>().0);
            let elements = elements.map(|(target, bytes)| (target.register, extend(read(bytes), sign) & target.keep));
            if address.uniform && active == batch.existing {
                elements.for_each(|(register, value)| batch.values[register].fill(value));
                break;
            }
            elements.for_each(|(register, value)| batch.values[register][lane] = value);
        }
        targets.iter().for_each(|target| batch.written[target.register] |= active);
        Ok(())
    })
}

fn store_sized<const SIZE: usize>(address: Address, sources: Vec<Register>) -> Work {
    let access = Access { space: address.space, size: SIZE * sources.len(), writes: true };
    Box::new(move |batch, spaces, active| {
        for lane in rotated(active, spaces.first_lane) {
            let at = batch.values[address.base][lane].wrapping_add(address.offset);
            let bytes = spaces.locate(&mut batch.local, lane, access, at)?;
            for (source, bytes) in sources.iter().zip(bytes.as_chunks_mut::<SIZE>().0) {
                bytes.copy_from_slice(&batch.values[*source][lane].to_le_bytes()[..SIZE]);
            }
        }
        Ok(())
    })
}

fn load(address: Address, targets: Vec<Target>, kind: Type) -> Work {
    let sized = [load_sized::<1>, load_sized::<2>, load_sized::<4>, load_sized::<8>];
    sized[kind.size().ilog2() as usize](address, targets, kind.sign())
}

fn store(address: Address, sources: Vec<Register>, kind: Type) -> Work {
    let sized = [store_sized::<1>, store_sized::<2>, store_sized::<4>, store_sized::<8>];
    sized[kind.size().ilog2() as usize](address, sources)
}

/// The new value, from the old one, the two operands, and whether the address is global.
type Update = Box<dyn Fn(u64, u64, u64, bool) -> u64 + Send + Sync>;

fn update(operation: &str, kind: Type) -> Update {
    let (sign, format) = (kind.sign(), Format::of(F32));
    match (operation, kind) {
        // In global memory alone, this flushes subnormal inputs and results.
        ("add", F32) => Box::new(move |old, b, _, global| {
            format.flush(single_result(single(format.flush(old, global)) + single(format.flush(b, global))), global)
        }),
        ("add", F64) => Box::new(|old, b, _, _| (f64::from_bits(old) + f64::from_bits(b)).to_bits()),
        ("add", _) => Box::new(|old, b, _, _| old.wrapping_add(b)),
        ("and", _) => Box::new(|old, b, _, _| old & b),
        ("or", _) => Box::new(|old, b, _, _| old | b),
        ("xor", _) => Box::new(|old, b, _, _| old ^ b),
        ("min", _) => Box::new(move |old, b, _, _| (old ^ sign).min(b ^ sign) ^ sign),
        ("max", _) => Box::new(move |old, b, _, _| (old ^ sign).max(b ^ sign) ^ sign),
        ("inc", _) => Box::new(|old, b, _, _| if old >= b { 0 } else { old + 1 }),
        ("dec", _) => Box::new(|old, b, _, _| if old == 0 || old > b { b } else { old - 1 }),
        ("cas", _) => Box::new(|old, b, c, _| if old == b { c } else { old }),
        _ => Box::new(|_, b, _, _| b),
    }
}

impl Builder<'_> {
    fn address(&mut self, operand: &Operand<'_>, space: Space) -> Checked<Address> {
        let Operand::Address(name, offset) = *operand else { return Err("expected an address in brackets".into()) };
        let offset = offset as u64;
        match self.symbol(name)? {
            Symbol::Register(base, kind) => {
                let narrowest = if matches!(space, Space::Global | Space::Generic) { 64 } else { 32 };
                if kind.is_float() || kind.width < narrowest {
                    return Err(format!("`{name}` is {kind}, which cannot hold this address"));
                }
                self.frame.reads.push(base);
                Ok(Address { base, offset, space, uniform: false })
            }
            Symbol::Variable(place) if space == place.declared || space == Space::Generic => {
                let uniform = place.space != Space::Local;
                Ok(Address { base: self.constant(place.address), offset, space: place.space, uniform })
            }
            Symbol::Variable(_) => Err(format!("`{name}` is in another state space")),
        }
    }

    /// Takes the modifiers of ld and st that order accesses or guide caches, none of which changes a result here.
    fn access_hints(&self, statement: &mut Statement<'_>, space: Space, loads: bool) -> Checked<()> {
        let coherent = !(loads && space == Space::Global && statement.flag("nc"));
        let ordered = coherent && matches!(space, Space::Global | Space::Shared | Space::Generic);
        if ordered && statement.flag("volatile") {
            return Ok(());
        }
        if ordered && statement.flag(if loads { "relaxed acquire" } else { "relaxed release" }) {
            statement.required(SCOPES)?;
            return self.require(60, 70);
        }
        if coherent && statement.flag("weak") {
            self.require(60, 70)?;
        }
        let cached = statement.flag(match (loads, coherent) {
            (true, true) => "ca cg cs lu cv",
            (true, false) => "ca cg cs",
            (false, _) => "wb cg cs wt",
        });
        if matches!(space, Space::Global | Space::Generic) {
            let evictions = "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate";
            if !cached && statement.flag(evictions) {
                self.require(74, 70)?;
            }
            if loads && let Some(prefetch) = statement.choice("L2::64B L2::128B L2::256B") {
                self.require(74, if prefetch == "L2::256B" { 80 } else { 75 })?;
            }
        }
        Ok(())
    }

    pub fn load_or_store(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        let (loads, space, kind) = (statement.opcode == "ld", statement.space(), statement.kind(TYPES)?);
        self.access_hints(statement, space, loads)?;
        let count = statement.choice("v2 v4").map_or(1, |vector| if vector == "v2" { 2 } else { 4 });
        if count * kind.size() > 16 {
            self.require(88, 100)?;
        }
        let [first, second] = statement.exactly()?;
        let (values, address) = if loads { (first, second) } else { (second, first) };
        let address = self.address(address, space)?;
        let values = match values {
            Operand::Vector(values) => &values[..],
            value => std::slice::from_ref(value),
        };
        if values.len() != count {
            return Err(format!("moves {count} values, not {}", values.len()));
        }
        let work = if loads {
            let targets = values.iter().map(|value| self.target_or_sink(value, kind, true));
            load(address, targets.collect::<Checked<_>>()?, kind)
        } else if matches!(address.space, Space::Constant | Space::Parameter) {
            return Err("this memory is read-only".into());
        } else {
            let sources = values.iter().map(|value| self.relaxed_source(value, kind, true));
            store(address, sources.collect::<Checked<_>>()?, kind)
        };
        if space == Space::Parameter && !loads {
            // Compilers pass undefined arguments and padding.
            self.frame.reads.clear();
        }
        self.emit(work);
        Ok(())
    }

    /// Copies between a register or literal of the caller and a `.param` of the function.
    pub fn pass_register(&mut self, actual: &Operand<'_>, formal: Place, inwards: bool) -> Checked<()> {
        if !matches!(formal.size, 1 | 2 | 4 | 8) {
            return Err("a register does not match an array parameter".into());
        }
        let kind = Type { kind: Kind::Bits, width: formal.size as u32 * 8 };
        let address = Address { base: self.constant(formal.address), offset: 0, space: formal.space, uniform: false };
        let work = if inwards {
            store(address, vec![self.source(actual, kind)?], kind)
        } else {
            load(address, vec![self.target(actual, kind)?], kind)
        };
        self.emit(work);
        Ok(())
    }

    pub fn atomic(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        let (returns, space) = (statement.opcode == "atom", statement.space());
        if !matches!(space, Space::Global | Space::Shared | Space::Generic) {
            return Err("works only on global and shared memory".into());
        }
        if statement.flag(if returns { "relaxed acquire release acq_rel" } else { "relaxed release" }) {
            self.require(60, 70)?;
        }
        if statement.flag(SCOPES) {
            self.require(50, 60)?;
        }
        let operations =
            if returns { "and or xor add inc dec min max cas exch" } else { "and or xor add inc dec min max" };
        let operation = statement.required(operations)?;
        let kind = statement.kind(match operation {
            "add" => "u32 s32 u64 f32 f64",
            "inc" | "dec" => "u32",
            "min" | "max" => "u32 s32 u64 s64",
            "cas" => "b16 b32 b64",
            _ => "b32 b64",
        })?;
        match kind {
            F64 => self.require(50, 60)?,
            Type { width: 16, .. } => self.require(63, 70)?,
            _ => {}
        }
        let (target, address, b, c) = match (&statement.operands[..], returns, operation == "cas") {
            ([address, b], false, _) => (Target::SINK, address, b, b),
            ([target, address, b], true, false) => (self.target_or_sink(target, kind, false)?, address, b, b),
            ([target, address, b, c], true, true) => (self.target_or_sink(target, kind, false)?, address, b, c),
            _ => return Err("has the wrong number of operands".into()),
        };
        let (address, b, c) = (self.address(address, space)?, self.source(b, kind)?, self.source(c, kind)?);
        let (access, update) =
            (Access { space: address.space, size: kind.size(), writes: true }, update(operation, kind));
        self.emit(Box::new(move |batch, spaces, active| {
            for lane in rotated(active, spaces.first_lane) {
                let at = batch.values[address.base][lane].wrapping_add(address.offset);
                let space = if address.space == Space::Generic { Space::of(at) } else { address.space };
                if space == Space::Local {
                    return Err(Fault::new(INVALID_ADDRESS_SPACE, "an atomic operation on local memory"));
                }
                let bytes = spaces.locate(&mut batch.local, lane, access, at)?;
                let old = read(bytes);
                let new = update(old, batch.values[b][lane], batch.values[c][lane], space == Space::Global);
                bytes.copy_from_slice(&new.to_le_bytes()[..access.size]);
                batch.set(target, lane, old);
            }
            batch.written[target.register] |= active;
            Ok(())
        }));
        Ok(())
    }
}
