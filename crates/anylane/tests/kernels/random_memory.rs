//! Seeded random programs that index memory, with loops, barriers, shuffles and atomics, against the interpreter.
//! None has a race, so each has one result.

use std::panic::Location;

use anylane::prelude::*;
use anylane_kernel::ir::Operation::{self, *};
use anylane_kernel::ir::{Array, Atomic, Builtin, Field, Layout, Memory, Op, Overrun, Space, Type, Uniform};
use anylane_kernel::trace::{self, Node, Nodes};
use anylane_runtime::internal::{Argument, UntypedKernel};

use crate::support::{Executor, Random};

const INPUTS: usize = 3;
const OUTPUT: Memory = Memory::Buffer(3);
const COUNTERS: Memory = Memory::Buffer(4);
const CELLS: u32 = 13;

fn word(number: usize) -> Node {
    Node::number(Type::U32, number as u64)
}

/// Fields end to end, with no padding.
fn layout(random: &mut Random, is_wide: bool) -> Layout {
    let mut widths: Vec<usize> = match random.below(5) {
        0 | 1 => vec![random.pick(&[1, 2, 4, 4])],
        2 => vec![1; 2 + random.below(4)],
        3 => vec![4; 2 + random.below(8)],
        _ => vec![4, 2, 1, 1],
    };
    if is_wide && random.below(2) == 0 {
        widths = random.pick(&[vec![8], vec![8, 8], vec![8, 4, 4]]);
    }
    let field = |end: &mut usize, &bytes: &usize| {
        let ty = if bytes == 8 {
            Type::U64
        } else if bytes == 4 && *end % 8 == 4 {
            Type::I32
        } else {
            Type::U32
        };
        Some(Field { offset: std::mem::replace(end, *end + bytes), bytes, ty })
    };
    Layout { size: widths.iter().sum(), fields: widths.iter().scan(0, field).collect() }
}

/// What is in scope. All are `U32`.
#[derive(Clone)]
struct Scope {
    /// The same for a whole workgroup.
    uniforms: Vec<Node>,
    /// Affine in the invocation's index, piece by piece.
    indices: Vec<Node>,
    /// A hash of all that has been read.
    hash: Node,
    /// Whether the whole workgroup is here.
    is_convergent: bool,
}

struct Generator<'a> {
    random: &'a mut Random,
    layouts: &'a [Layout],
    group: Option<u32>,
    /// The element of the output that is this invocation's alone.
    own: Node,
    counting: Operation,
    locals: Vec<Memory>,
    shared: Option<Memory>,
    table: Memory,
}

impl Generator<'_> {
    fn uniform(&mut self, scope: &Scope) -> Node {
        if self.random.below(2) == 0 {
            word(self.random.pick(&[0, 1, 2, 3, 7, 8, 31, 32, 40, 63, 64, 100, 127]))
        } else {
            self.random.pick(&scope.uniforms)
        }
    }

    fn index(&mut self, scope: &Scope) -> Node {
        let reach = self.random.pick(&[1, 3, usize::MAX]).min(scope.indices.len());
        self.random.pick(&scope.indices[scope.indices.len() - reach..])
    }

    fn condition(&mut self, scope: &Scope) -> Node {
        let ty = self.random.pick(&[Type::U32, Type::I32]);
        let mut sides =
            [if self.random.below(4) == 0 { scope.hash & 127 } else { self.index(scope) }, self.uniform(scope)]
                .map(|side| side.cast(ty));
        sides.rotate_left(self.random.below(2));
        Node::apply(self.random.pick(&[Lt, Lt, Le, Eq, Ne]), &sides)
    }

    fn new_index(&mut self, scope: &Scope) -> Node {
        let ty = self.random.pick(&[Type::U32, Type::I32]);
        let (a, other, uniform) =
            (self.index(scope).cast(ty), self.index(scope).cast(ty), self.uniform(scope).cast(ty));
        match self.random.below(12) {
            0 => uniform - a,
            1 => a * self.random.pick(&[2, 3, 4]),
            2 => Node::apply(self.random.pick(&[Add, Sub]), &[a, other]),
            3 => self.condition(scope).select(a, self.random.pick(&[other, uniform])),
            4 => a.cast(Type::I32).abs(),
            5 => a >> self.random.pick(&[1, 5, 6]),
            6 => a & (uniform - 1),
            _ => Node::apply(
                self.random.pick(&[Add, Add, Sub, Sub, Min, Max, Div, Rem, Rem, And, Or, Xor, Mul]),
                &[a, uniform],
            ),
        }
        .bits()
    }

    fn read(&mut self, scope: &mut Scope, memory: Memory, index: Node) {
        let skipped = self.random.bits() & self.random.bits();
        for (field, scalar) in trace::load(memory, index, Location::caller(), Overrun::Meant).into_iter().enumerate() {
            if field == 0 || skipped >> field & 1 == 0 {
                let folded = if scalar.ty().is_wide() { scalar ^ scalar >> 32 } else { scalar };
                scope.hash = (scope.hash * 33) ^ folded.cast(Type::U32);
            }
        }
    }

    fn write(&mut self, scope: &Scope, memory: Memory, layout: &Layout, index: Node) {
        let source = self.random.pick(&[scope.hash, scope.hash, scope.uniforms[0]]);
        let scalar = |field: &Field| {
            ((source + field.offset as u32).cast(field.ty) * 0x0101_0101_0101u64) & (u64::MAX >> (64 - 8 * field.bytes))
        };
        trace::store(memory, index, &layout.fields.iter().map(scalar).collect::<Nodes>(), Location::caller());
    }

    /// Gives a nested block's hash and its last index.
    fn nested(&mut self, mut scope: Scope, depth: usize) -> Nodes {
        (0..self.random.below(6)).for_each(|_| self.statement(&mut scope, depth));
        Nodes::from_slice(&[scope.hash, scope.indices[scope.indices.len() - 1]])
    }

    fn repeat(&mut self, scope: &Scope, depth: usize) -> Nodes {
        let (kind, start, step) = (self.random.below(4), self.index(scope), self.uniform(scope));
        let turns = match kind {
            0 => word(self.random.below(4)),
            1 => self.uniform(scope) & 3,
            _ => self.random.pick(&[scope.hash, start]) & 3,
        };
        let last = trace::repeat(&[scope.hash, start, word(0)], |state| {
            trace::exit_if(state[2].ge(turns));
            let mut inner = Scope { hash: state[0], is_convergent: scope.is_convergent && kind < 2, ..scope.clone() };
            inner.indices.push(state[1]);
            inner.uniforms.extend((kind < 2).then_some(state[2]));
            if kind == 3 {
                let (outer, test) = (self.condition(&inner), self.condition(&inner));
                self.statement(&mut inner, 0);
                trace::only_if(outer, || trace::exit_if(test));
            }
            Nodes::from_slice(&[self.nested(inner, depth)[0], state[1] + step, state[2] + 1])
        });
        Nodes::from_slice(&[last[0] + last[2], last[1]])
    }

    /// Each invocation may write its own element of the shared array, and then reads any.
    fn exchange(&mut self, scope: &mut Scope, shared: Memory, size: u32) {
        let (local, barrier) =
            (trace::builtin(Builtin::Local), || drop(trace::emit(Op::Barrier(Location::caller()), &[], &[])));
        let own = self.random.pick(&[local, word(size as usize - 1) - local]);
        let writes = [Node::truth(true), self.condition(scope), local.lt(self.uniform(scope)), local.eq(0)]
            [self.random.below(4)];
        trace::only_if(writes, || self.write(scope, shared, &self.layouts[0], own));
        barrier();
        let index = self.index(scope);
        self.read(scope, shared, index);
        barrier();
    }

    fn statement(&mut self, scope: &mut Scope, depth: usize) {
        let (index, site) = (self.index(scope), Location::caller());
        let (local, anywhere) = (
            self.random.pick(&self.locals),
            self.random.pick(&[index, scope.hash, scope.uniforms[scope.uniforms.len() - 1]]),
        );
        match (self.random.below(20), self.shared.zip(self.group).filter(|_| scope.is_convergent)) {
            (0..=4, _) => {
                let input = Memory::Buffer(self.random.below(INPUTS) as u32);
                self.read(scope, input, index);
            }
            (5, _) => self.read(scope, self.table, anywhere & 63),
            (6, _) => self.read(scope, local, anywhere & 7),
            (7, _) => self.write(scope, local, &self.layouts[1], anywhere % 5),
            (8, _) => self.write(scope, OUTPUT, &self.layouts[3], self.own),
            (9, _) => self.read(scope, OUTPUT, self.own),
            (10, _) => {
                let ty = self.layouts[4].fields[0].ty;
                trace::emit(
                    Op::Atomic(COUNTERS, Atomic::Combine(self.counting), site),
                    &[anywhere % CELLS, scope.hash.cast(ty) * 0x1_0001],
                    &[ty],
                );
            }
            (choice @ 11..=13, _) if depth > 0 => {
                let is_uniform = self.random.below(3) == 0;
                let condition =
                    if is_uniform { self.uniform(scope).lt(self.uniform(scope)) } else { self.condition(scope) };
                let (inner, this) = (
                    Scope { is_convergent: scope.is_convergent && is_uniform, ..scope.clone() },
                    std::cell::RefCell::new(&mut *self),
                );
                let arm = || this.borrow_mut().nested(inner.clone(), depth - 1);
                let results = if choice == 11 {
                    this.borrow_mut().repeat(scope, depth - 1)
                } else {
                    trace::branch(condition, arm, arm)
                };
                scope.hash = results[0];
                scope.indices.push(results[1]);
            }
            (14 | 15, Some((shared, size))) => self.exchange(scope, shared, size),
            (16, Some((_, size))) if size.is_multiple_of(2) => {
                let mask = self.random.below(1 << size.trailing_zeros()).max(1) as u32;
                scope.hash =
                    scope.hash + trace::emit(Op::ShuffleXor(mask, site), &[scope.hash ^ index], &[Type::U32])[0];
            }
            _ => scope.indices.push(self.new_index(scope)),
        }
    }
}

fn program(random: &mut Random, group: Option<u32>, layouts: &[Layout], invocations: usize) -> UntypedKernel {
    let arguments: Vec<_> =
        layouts.iter().enumerate().map(|(number, layout)| (layout.clone(), number >= INPUTS)).collect();
    UntypedKernel::trace(group, &arguments, |_| {
        let (index, settings) = (trace::global_index(), [0, 1].map(|leaf| trace::config(leaf, Type::U32)));
        let mut scope = Scope { uniforms: settings.to_vec(), indices: vec![index], hash: index, is_convergent: true };
        if group.is_some() {
            scope.uniforms.push(trace::builtin(Builtin::Group) + trace::uniform(Uniform::FirstGroup));
            scope.indices.push(trace::builtin(Builtin::Local));
        }
        let array = |layout: &Layout, len, space| trace::declare_array(Array { layout: layout.clone(), len, space });
        let locals = [5, 9].map(|len| {
            let local = array(&layouts[1], len, Space::Local);
            trace::clear(local, len, Location::caller());
            local
        });
        let mut generator = Generator {
            own: random.pick(&[index, index, index + 5, word(invocations - 1) - index, index * 2 + 1]),
            counting: random.pick(&[Add, Add, Min, Max, Xor]),
            shared: group.filter(|_| random.below(4) > 0).map(|size| array(&layouts[0], size, Space::Shared)),
            table: array(&Layout::scalar(Type::U32), 50, Space::Table((0..50).map(|_| random.bits() >> 32).collect())),
            locals: locals.to_vec(),
            random,
            layouts,
            group,
        };
        (0..5 + generator.random.below(25)).for_each(|_| generator.statement(&mut scope, 2));
        let writes = if generator.random.below(3) == 0 { generator.condition(&scope) } else { Node::truth(true) };
        trace::only_if(writes, || generator.write(&scope, OUTPUT, &layouts[3], generator.own));
    })
}

fn agree(executor: &Executor) -> Result<()> {
    let soak = std::env::var("ANYLANE_SOAK").map_or(1, |factor| factor.parse().unwrap());
    let interpreter = Session::builder().device(&Device::cpu()).capabilities(Capabilities::SERIAL).threads(1).open()?;
    let backend = executor.device().backend();
    let sessions = if backend == Backend::Cpu {
        vec![executor.builder().threads(1).open()?, executor.builder().threads(3).open()?]
    } else {
        vec![executor.reopen()?]
    };
    for seed in 0..soak
        * [(Backend::Cpu, 200), (Backend::Simulator, 40), (Backend::Cuda, 20)]
            .iter()
            .find(|row| row.0 == backend)
            .map_or(10, |row| row.1)
    {
        let random = &mut Random::new(seed);
        let (group, is_wide) = (
            random.pick(&[None, None, None, Some(1), Some(6), Some(32), Some(64), Some(100), Some(256)]),
            seed % 4 == 3,
        );
        let wanted = random.pick(&[1, 70, 333, if backend == Backend::Cpu { 6000 } else { 600 }]);
        let invocations = (1 + random.below(wanted)).next_multiple_of(group.unwrap_or(1) as usize);
        let mut layouts: Vec<Layout> = (0..=INPUTS).map(|_| layout(random, is_wide)).collect();
        layouts.push(Layout::scalar(if is_wide && backend == Backend::Cpu {
            Type::I64
        } else {
            random.pick(&[Type::U32, Type::I32])
        }));
        let kernel = program(random, group, &layouts, invocations);

        let lens = [
            invocations,
            random.below(2 * invocations),
            random.pick(&[0, 1, 50, 4 * invocations]),
            2 * invocations + 5,
            CELLS as usize,
        ];
        let data: Vec<Vec<u64>> = lens
            .iter()
            .zip(&layouts)
            .map(|(len, layout)| (0..(len * layout.size).div_ceil(8)).map(|_| random.bits()).collect())
            .collect();
        let settings =
            [random.pick(&[0, 1, 5, 16, 37, 64, 129]), random.pick(&[2, 48, 256, 1 << 31, u64::from(u32::MAX - 20)])];
        let run = |session: &Session| {
            let mut data = data.clone();
            let list = data.iter_mut().zip(&layouts).zip(lens).map(|((words, layout), len)| {
                Argument::host_mut(&mut bytemuck::cast_slice_mut(words)[..len * layout.size], layout)
            });
            kernel.launch(session, invocations, &list.collect(), &settings)?;
            Ok::<_, Error>(data)
        };
        let expected = run(&interpreter)?;
        for session in &sessions {
            let found = run(session).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            let difference = (0..5).find_map(|buffer| {
                Some((buffer, found[buffer].iter().zip(&expected[buffer]).position(|(a, b)| a != b)?))
            });
            assert_eq!(difference, None, "seed {seed}: this buffer differs, in this word of 8 bytes");
        }
    }
    // A compiler that gave up would agree with the interpreter too.
    let has_compiler =
        sessions[0].capabilities().has(Capabilities::HASWELL | Capabilities::SKYLAKE | Capabilities::NEON);
    assert!(
        !(backend == Backend::Cpu && has_compiler)
            || sessions[0].stats().launches_on(anylane::Executor::Interpreter) == 0
    );
    Ok(())
}

everywhere!(agree);
