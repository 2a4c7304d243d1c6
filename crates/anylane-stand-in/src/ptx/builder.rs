//! Keeps the names in scope while a kernel is lowered, and resolves and type-checks operands.

use std::collections::HashMap;

use super::declarations::{Declaration, Source};
use super::lanes::{self, Register, SINK, Target, Work};
use super::program::{Action, Instruction, Kernel, Preset};
use super::spaces::{Variable, variable_address};
use super::statement::{Operand, Statement};
use super::types::{PREDICATE, Space, Type, U32};
use super::{Checked, Global, Options};

#[derive(Clone, Copy)]
pub struct Place {
    /// The space of the declaration.
    pub declared: Space,
    /// The space that holds it: the parameters of calls are kept in local memory.
    pub space: Space,
    pub address: u64,
    pub offset: usize,
    pub size: usize,
}

#[derive(Clone, Copy)]
pub enum Symbol {
    Register(Register, Type),
    Variable(Place),
}

/// A function that has been lowered.
#[derive(Clone)]
pub struct Callee {
    pub start: usize,
    pub link: Register,
    pub results: Vec<Symbol>,
    pub parameters: Vec<Symbol>,
    pub registers: Vec<Register>,
}

/// The state of the function that is being lowered.
#[derive(Default)]
pub struct Frame {
    pub function: usize,
    pub scopes: Vec<HashMap<String, Symbol>>,
    pub code: Vec<Instruction>,
    pub registers: Vec<Register>,
    pub guard: Option<(Register, bool)>,
    pub reads: Vec<Register>,
}

pub struct Builder<'a> {
    pub source: &'a Source<'a>,
    pub options: &'a Options,
    pub globals: &'a mut Vec<Global>,
    pub kernel: Kernel,
    pub frame: Frame,
    /// `None` while the function is being lowered.
    pub callees: HashMap<&'a str, Option<Callee>>,
    pub line: u32,
    module_scope: HashMap<&'a str, Symbol>,
    presets: HashMap<Preset, Register>,
}

fn special(name: &str) -> Option<Preset> {
    let axis = |name| ["x", "y", "z"].iter().position(|axis| *axis == name);
    match name.split_once('.') {
        Some(("%tid", name)) => axis(name).map(Preset::Thread),
        Some(("%ntid", name)) => axis(name).map(Preset::BlockSize),
        Some(("%ctaid", name)) => axis(name).map(Preset::Block),
        Some(("%nctaid", name)) => axis(name).map(Preset::GridSize),
        None if name == "%laneid" => Some(Preset::Lane),
        None if name == "%warpid" => Some(Preset::Warp),
        _ => None,
    }
}

impl<'a> Builder<'a> {
    pub fn new(source: &'a Source<'a>, options: &'a Options, globals: &'a mut Vec<Global>) -> Self {
        let register_names = ["_", "the carry flag of an addition", "the carry flag of a subtraction"];
        let kernel = Kernel {
            register_names: register_names.map(String::from).into(),
            warp_size: options.warp_size,
            ..Kernel::default()
        };
        let (callees, module_scope, presets) = Default::default();
        Self { source, options, globals, kernel, frame: Frame::default(), callees, line: 0, module_scope, presets }
    }

    /// Refuses a feature that came with a later ISA version, given times ten, or target.
    pub fn require(&self, version: u32, target: u32) -> Checked<()> {
        if self.source.version < version || self.source.target < target {
            return Err(format!("needs .version {}.{} and .target sm_{target}", version / 10, version % 10));
        }
        Ok(())
    }

    pub fn new_register(&mut self, name: &str) -> Register {
        self.kernel.register_names.push(name.into());
        self.kernel.register_names.len() - 1
    }

    pub fn preset(&mut self, preset: Preset) -> Register {
        if let Some(register) = self.presets.get(&preset) {
            return *register;
        }
        let register = self.new_register("");
        self.kernel.presets.push((register, preset));
        self.presets.insert(preset, register);
        register
    }

    pub fn constant(&mut self, value: u64) -> Register {
        self.preset(Preset::Constant(value))
    }

    /// Gives a variable its storage in `space`. Every kernel of a module finds the same global under one `key`.
    pub fn place(&mut self, declaration: &Declaration<'_>, space: Space, key: String) -> Place {
        let Declaration { size, alignment, .. } = *declaration;
        let declared = declaration.space.unwrap_or(space);
        let kernel = &mut self.kernel;
        let append = |end: &mut usize, alignment| {
            *end = end.next_multiple_of(alignment) + size;
            *end - size
        };
        let offset = match space {
            Space::Global | Space::Generic => {
                let index = self.globals.iter().position(|global| global.key == key).unwrap_or_else(|| {
                    let (address, mut bytes) = (crate::memory::reserve(size, alignment), declaration.initial.clone());
                    bytes.resize(size, 0);
                    self.globals.push(Global { key, address, bytes });
                    self.globals.len() - 1
                });
                return Place { declared, space, address: self.globals[index].address, offset: 0, size };
            }
            Space::Shared => append(&mut kernel.shared_size, alignment),
            Space::Local => append(&mut kernel.local_size, 1),
            Space::Parameter => append(&mut kernel.parameter_size, alignment),
            Space::Constant => {
                let offset = kernel.constants.len();
                kernel.constants.extend(&declaration.initial);
                kernel.constants.resize(offset + size, 0);
                offset
            }
        };
        let address = variable_address(kernel.variables.len(), alignment);
        kernel.variables.push(Variable { space, offset, size: (!declaration.dynamic).then_some(size), address });
        Place { declared, space, address, offset, size }
    }

    pub fn bind(&mut self, name: String, symbol: Symbol) -> Checked<Symbol> {
        let scope = self.frame.scopes.last_mut().ok_or("a declaration outside a function")?;
        if scope.contains_key(&name) {
            return Err(format!("`{name}` is declared twice"));
        }
        scope.insert(name, symbol);
        Ok(symbol)
    }

    pub fn declare_register(&mut self, name: String, kind: Type) -> Checked<Symbol> {
        let register = self.new_register(&name);
        self.frame.registers.push(register);
        self.bind(name, Symbol::Register(register, kind))
    }

    /// A variable of the module takes up room in a kernel only once the kernel names it.
    pub fn symbol(&mut self, name: &str) -> Checked<Symbol> {
        let known = self.frame.scopes.iter().rev().find_map(|scope| scope.get(name));
        if let Some(symbol) = known.or_else(|| self.module_scope.get(name)) {
            return Ok(*symbol);
        }
        let declaration = self.source.variables.iter().find(|variable| variable.name == name);
        let declaration = declaration.ok_or_else(|| format!("`{name}` is not declared"))?;
        let symbol = Symbol::Variable(self.place(declaration, declaration.space.unwrap_or(Space::Global), name.into()));
        self.module_scope.insert(declaration.name, symbol);
        Ok(symbol)
    }

    pub fn register(&mut self, name: &str, kind: Type, wider: bool) -> Checked<(Register, Type)> {
        match self.symbol(name)? {
            Symbol::Register(register, declared) if kind.takes(declared, wider) => Ok((register, declared)),
            Symbol::Register(_, declared) => Err(format!("`{name}` is {declared} where {kind} is needed")),
            Symbol::Variable(_) => Err(format!("`{name}` is not a register")),
        }
    }

    /// A special register, which only mov and cvt can read.
    pub fn special(&mut self, operand: &Operand<'_>, kind: Type) -> Option<Register> {
        let Operand::Name(name) = operand else { return None };
        special(name).filter(|_| kind.takes(U32, false)).map(|preset| self.preset(preset))
    }

    /// A register or literal that the instruction reads, by the relaxed rule if `wider`.
    pub fn relaxed_source(&mut self, operand: &Operand<'_>, kind: Type, wider: bool) -> Checked<Register> {
        match *operand {
            Operand::Literal(literal) => Ok(self.constant(kind.encode(literal)?)),
            Operand::Name("WARP_SZ") if !kind.is_float() => Ok(self.constant(self.options.warp_size as u64)),
            Operand::Name(name) => {
                let register = self.register(name, kind, wider)?.0;
                self.frame.reads.push(register);
                Ok(register)
            }
            Operand::Negated(name) if kind == PREDICATE => {
                let (source, register) = (self.register(name, kind, false)?.0, self.new_register(name));
                let reads = std::mem::replace(&mut self.frame.reads, vec![source]);
                self.emit(lanes::map([Target { register, keep: 1 }], [source], |[value]| [!value]));
                self.frame.reads = reads;
                Ok(register)
            }
            _ => Err("expected a register or a literal".into()),
        }
    }

    pub fn source(&mut self, operand: &Operand<'_>, kind: Type) -> Checked<Register> {
        self.relaxed_source(operand, kind, false)
    }

    pub fn relaxed_target(&mut self, operand: &Operand<'_>, kind: Type, wider: bool) -> Checked<Target> {
        let Operand::Name(name) = operand else { return Err("the destination must be a register".into()) };
        let (register, declared) = self.register(name, kind, wider)?;
        Ok(Target { register, keep: declared.mask() })
    }

    pub fn target(&mut self, operand: &Operand<'_>, kind: Type) -> Checked<Target> {
        self.relaxed_target(operand, kind, false)
    }

    /// A destination that may be `_`.
    pub fn target_or_sink(&mut self, operand: &Operand<'_>, kind: Type, wider: bool) -> Checked<Target> {
        match operand {
            Operand::Name("_") => Ok(Target::SINK),
            _ => self.relaxed_target(operand, kind, wider),
        }
    }

    /// A destination with an optional predicate after a bar.
    pub fn target_pair(&mut self, operand: &Operand<'_>, kind: Type) -> Checked<[Target; 2]> {
        let Operand::Pair(first, second) = *operand else {
            return Ok([self.target(operand, kind)?, Target::SINK]);
        };
        let first = self.target_or_sink(&Operand::Name(first), kind, false)?;
        Ok([first, self.target_or_sink(&Operand::Name(second), PREDICATE, false)?])
    }

    /// The operands after the destination.
    pub fn sources<const IN: usize>(
        &mut self,
        statement: &Statement<'_>,
        kinds: [Type; IN],
    ) -> Checked<[Register; IN]> {
        if statement.operands.len() != IN + 1 {
            return Err(format!("takes {} operands", IN + 1));
        }
        let mut sources = [SINK; IN];
        for (index, source) in sources.iter_mut().enumerate() {
            *source = self.source(&statement.operands[index + 1], kinds[index])?;
        }
        Ok(sources)
    }

    pub fn push(&mut self, action: Action) {
        let reads = std::mem::take(&mut self.frame.reads);
        self.frame.code.push(Instruction { action, guard: self.frame.guard, reads, line: self.line });
    }

    pub fn emit(&mut self, work: Work) {
        self.push(Action::Compute(work));
    }

    /// Lowers `result = operation(inputs)`, under the terms of [`lanes::map`].
    pub fn compute<const IN: usize>(
        &mut self,
        statement: &Statement<'_>,
        result: Type,
        inputs: [Type; IN],
        operation: impl Fn([u64; IN]) -> u64 + Send + Sync + 'static,
    ) -> Checked<()> {
        let sources = self.sources(statement, inputs)?;
        let target = self.target(&statement.operands[0], result)?;
        self.emit(lanes::map([target], sources, move |values| [operation(values)]));
        Ok(())
    }

    /// Lowers an operation on one type, under the terms of [`lanes::map_active`].
    pub fn compute_active<const IN: usize>(
        &mut self,
        statement: &Statement<'_>,
        kind: Type,
        operation: impl Fn([u64; IN]) -> Result<u64, &'static str> + Send + Sync + 'static,
    ) -> Checked<()> {
        let sources = self.sources(statement, [kind; IN])?;
        let target = self.target(&statement.operands[0], kind)?;
        self.emit(lanes::map_active(target, sources, operation));
        Ok(())
    }
}
