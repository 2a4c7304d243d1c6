//! Lowers the body of a function: declarations, labels, branches and calls.

use std::collections::HashMap;

use super::Checked;
use super::builder::{Builder, Callee, Frame, Place, Symbol};
use super::declarations::{self, Declaration};
use super::lanes::{self, BORROW, CARRY, Target, each};
use super::program::Action;
use super::statement::{Operand, Statement};
use super::tokens::Cursor;
use super::types::{PREDICATE, Space};
use crate::status::{Fault, LAUNCH_FAILED};

const MAX_REGISTERS: usize = 1 << 20;

/// A branch that waits for its label, which any of the enclosing `blocks` may hold.
struct Jump<'a> {
    index: usize,
    label: &'a str,
    blocks: Vec<usize>,
}

impl<'a> Builder<'a> {
    /// Lowers the function of this index in the source, after those that it calls.
    pub fn function(&mut self, index: usize) -> Checked<Callee> {
        let function = &self.source.functions[index];
        let mut cursor = function.body.ok_or_else(|| format!("`{}` is not defined", function.name))?;
        self.callees.insert(function.name, None);
        let frame = Frame { function: index, scopes: vec![HashMap::new()], ..Frame::default() };
        let outer = std::mem::replace(&mut self.frame, frame);
        self.line = cursor.line;
        let space = if function.entry { Space::Parameter } else { Space::Local };
        let mut formals = |formals: &[Declaration<'a>]| -> Checked<Vec<Symbol>> {
            formals.iter().map(|formal| self.declare(formal, space)).collect()
        };
        let (results, parameters) = (formals(&function.results)?, formals(&function.parameters)?);
        let link = self.new_register("the return address");
        let leave = || if function.entry { Action::Exit } else { Action::Return { link } };
        self.body(&mut cursor, &leave)?;
        self.frame.guard = None;
        self.push(leave());

        let Frame { mut code, mut registers, .. } = std::mem::replace(&mut self.frame, outer);
        let start = self.kernel.code.len();
        for instruction in &mut code {
            if let Action::Branch { target, .. } = &mut instruction.action {
                *target += start;
            }
        }
        self.kernel.code.append(&mut code);
        registers.extend([CARRY, BORROW]);
        let callee = Callee { start, link, results, parameters, registers };
        self.callees.insert(function.name, Some(callee.clone()));
        Ok(callee)
    }

    fn declare(&mut self, declaration: &Declaration<'_>, space: Space) -> Checked<Symbol> {
        if declaration.space.is_none() {
            return self.declare_register(declaration.name.into(), declaration.element);
        }
        let key = format!("{} {}", self.frame.function, declaration.name);
        let place = self.place(declaration, space, key);
        self.bind(declaration.name.into(), Symbol::Variable(place))
    }

    fn registers(&mut self, cursor: &mut Cursor<'a>) -> Checked<()> {
        let kind = declarations::element(cursor)?.1;
        let declare = |cursor: &mut Cursor<'a>| {
            let name = cursor.name()?;
            if !cursor.eat("<") {
                return self.declare_register(name.into(), kind).map(drop);
            }
            let count = cursor.count()?;
            if count > MAX_REGISTERS {
                return Err("more registers than the stand-in holds".into());
            }
            for number in 0..count {
                self.declare_register(format!("{name}{number}"), kind)?;
            }
            cursor.expect(">")
        };
        cursor.list(";", declare).map(drop)
    }

    fn body(&mut self, cursor: &mut Cursor<'a>, leave: &dyn Fn() -> Action) -> Checked<()> {
        let (mut labels, mut jumps) = (HashMap::new(), Vec::new());
        let (mut blocks, mut opened) = (vec![0], 0);
        while let Some(&block) = blocks.last() {
            let mut before = *cursor;
            let mut word = cursor.take()?;
            self.line = cursor.line;
            match word {
                "{" => {
                    opened += 1;
                    blocks.push(opened);
                    self.frame.scopes.push(HashMap::new());
                }
                "}" => {
                    blocks.pop();
                    self.frame.scopes.pop();
                }
                ".reg" => self.registers(cursor)?,
                ".loc" => cursor.skip_line(),
                ".pragma" => drop(cursor.list(";", Cursor::take)?),
                _ if word.starts_with('.') => {
                    let space = Space::parse(&word[1..]).ok_or_else(|| format!("unknown directive `{word}`"))?;
                    let declaration = declarations::variable(cursor, space, false)?;
                    cursor.expect(";")?;
                    self.declare(&declaration, if space == Space::Parameter { Space::Local } else { space })?;
                }
                _ if cursor.eat(":") => {
                    if labels.insert((block, before.name()?), self.frame.code.len()).is_some() {
                        return Err(format!("the label `{word}` is defined twice"));
                    }
                }
                _ => {
                    self.frame.guard = None;
                    if word == "@" {
                        let negated = cursor.eat("!");
                        self.frame.guard = Some((self.register(cursor.name()?, PREDICATE, false)?.0, negated));
                        word = cursor.take()?;
                    }
                    let mut statement = Statement::parse(word, cursor)?;
                    if let ("bra", [Operand::Name(label)]) = (statement.opcode, &statement.operands[..]) {
                        jumps.push(Jump { index: self.frame.code.len(), label, blocks: blocks.clone() });
                    }
                    self.instruction(&mut statement, leave).map_err(|cause| format!("{word}: {cause}"))?;
                    if let Some(modifier) = statement.modifiers.first() {
                        return Err(format!("{word}: .{modifier} is illegal here, or unknown to the stand-in"));
                    }
                }
            }
        }
        for Jump { index, label, blocks } in jumps {
            let instruction = &mut self.frame.code[index];
            let Some(&found) = blocks.iter().rev().find_map(|block| labels.get(&(*block, label))) else {
                self.line = instruction.line;
                return Err(format!("unknown label `{label}`"));
            };
            if let Action::Branch { target, .. } = &mut instruction.action {
                *target = found;
            }
        }
        Ok(())
    }

    fn instruction(&mut self, statement: &mut Statement<'a>, leave: &dyn Fn() -> Action) -> Checked<()> {
        match statement.opcode {
            "bra" => {
                let [Operand::Name(_)] = statement.exactly()? else { return Err("needs a label".into()) };
                self.push(Action::Branch { target: 0, uniform: statement.flag("uni") });
            }
            "ret" | "exit" => {
                statement.exactly::<0>()?;
                let _ = statement.opcode == "ret" && statement.flag("uni");
                self.push(if statement.opcode == "ret" { leave() } else { Action::Exit });
            }
            "trap" => self.emit(Box::new(|_, _, _| Err(Fault::new(LAUNCH_FAILED, "trap")))),
            "call" => self.call(statement)?,
            "mov" => self.mov(statement)?,
            "selp" => self.select(statement)?,
            "setp" => self.compare(statement)?,
            "cvt" => self.convert(statement)?,
            "cvta" => self.convert_address(statement)?,
            "ld" | "st" => self.load_or_store(statement)?,
            "atom" | "red" => self.atomic(statement)?,
            "bar" | "barrier" | "membar" | "fence" | "shfl" | "vote" => self.collective(statement)?,
            "and" | "or" | "xor" | "not" | "cnot" | "shl" | "shr" | "shf" | "bfe" | "bfi" | "bfind" | "prmt"
            | "lop3" | "popc" | "clz" | "brev" => self.bits(statement)?,
            _ if statement.is_float() => self.float(statement)?,
            _ => self.integer(statement)?,
        }
        Ok(())
    }

    fn callee(&mut self, name: &str) -> Checked<Callee> {
        let functions = &self.source.functions;
        if !functions[..=self.frame.function].iter().any(|function| function.name == name && !function.entry) {
            return Err(format!("no function `{name}` is declared before this call"));
        }
        match self.callees.get(name) {
            Some(Some(callee)) => Ok(callee.clone()),
            Some(None) => Err("the stand-in does not model recursion".into()),
            None => {
                let index = functions.iter().position(|function| function.name == name && function.body.is_some());
                let line = self.line;
                let callee = self.function(index.ok_or_else(|| format!("`{name}` is not defined"))?)?;
                self.line = line;
                Ok(callee)
            }
        }
    }

    fn call(&mut self, statement: &mut Statement<'a>) -> Checked<()> {
        statement.flag("uni");
        let (results, name, arguments): (&[_], _, &[_]) = match &statement.operands[..] {
            [Operand::Name(name)] => (&[], name, &[]),
            [Operand::Name(name), Operand::List(arguments)] => (&[], name, arguments),
            [Operand::List(results), Operand::Name(name)] => (results, name, &[]),
            [Operand::List(results), Operand::Name(name), Operand::List(arguments)] => (results, name, arguments),
            _ => return Err("the stand-in knows only direct calls".into()),
        };
        let callee = self.callee(name)?;
        if results.len() != callee.results.len() || arguments.len() != callee.parameters.len() {
            return Err(format!("the arguments or results do not match those of `{name}`"));
        }
        // A result may overwrite the guard, so a guarded call becomes a branch around it.
        let skip = self.frame.guard.map(|(predicate, negated)| {
            self.frame.guard = Some((predicate, !negated));
            self.push(Action::Branch { target: 0, uniform: false });
            self.frame.code.len() - 1
        });
        self.frame.guard = None;
        for (actual, formal) in arguments.iter().zip(&callee.parameters) {
            self.pass(actual, *formal, true)?;
        }
        self.emit(lanes::undefine(vec![CARRY, BORROW]));
        self.push(Action::Call { target: callee.start, link: callee.link });
        for (actual, formal) in results.iter().zip(&callee.results) {
            self.pass(actual, *formal, false)?;
        }
        self.emit(lanes::undefine(callee.registers));
        if let Some(skip) = skip {
            self.frame.code[skip].action = Action::Branch { target: self.frame.code.len(), uniform: false };
        }
        Ok(())
    }

    /// Copies an argument into a function if `inwards`, and otherwise a result out of it.
    fn pass(&mut self, actual: &Operand<'a>, formal: Symbol, inwards: bool) -> Checked<()> {
        let variable = match actual {
            Operand::Name(name) => match self.symbol(name)? {
                Symbol::Variable(place) => Some(place),
                Symbol::Register(..) => None,
            },
            _ => None,
        };
        let of_call = |place: Place| place.declared == Space::Parameter && place.space == Space::Local;
        match (variable, formal) {
            (None, Symbol::Register(register, kind)) => {
                let (target, source) = if inwards {
                    (Target { register, keep: kind.mask() }, self.source(actual, kind)?)
                } else {
                    (self.target(actual, kind)?, register)
                };
                self.frame.reads.clear();
                self.emit(lanes::map_moving([target], [source], |values| values));
            }
            (Some(actual), Symbol::Variable(formal)) if of_call(actual) && actual.size == formal.size => {
                let (from, to) = if inwards { (actual, formal) } else { (formal, actual) };
                self.emit(Box::new(move |batch, spaces, active| {
                    for lane in each(active) {
                        let local = &mut batch.local[lane * spaces.local_size..];
                        local.copy_within(from.offset..from.offset + from.size, to.offset);
                    }
                    Ok(())
                }));
            }
            (None, Symbol::Variable(formal)) => self.pass_register(actual, formal, inwards)?,
            _ => return Err("an argument or result does not match its parameter".into()),
        }
        Ok(())
    }
}
