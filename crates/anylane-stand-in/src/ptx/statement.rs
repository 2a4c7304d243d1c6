//! Parses one instruction into its opcode, modifiers and operands.

use super::Checked;
use super::tokens::{Cursor, Literal};
use super::types::{Space, Type};

#[derive(Clone, Debug)]
pub enum Operand<'a> {
    Name(&'a str),
    /// A variable's name plus a constant.
    Displaced(&'a str, i64),
    Negated(&'a str),
    /// Two results, as in `value|valid`.
    Pair(&'a str, &'a str),
    Literal(Literal),
    Address(&'a str, i64),
    Vector(Vec<Operand<'a>>),
    List(Vec<Operand<'a>>),
}

/// An instruction. Its lowering takes each modifier that it knows, and any that are left refuse it.
pub struct Statement<'a> {
    pub opcode: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
}

fn operand<'a>(cursor: &mut Cursor<'a>) -> Checked<Operand<'a>> {
    if cursor.peek().starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return cursor.literal().map(Operand::Literal);
    }
    Ok(match cursor.take()? {
        "{" => Operand::Vector(cursor.list("}", operand)?),
        "(" => Operand::List(cursor.list(")", operand)?),
        "!" => Operand::Negated(cursor.name()?),
        "[" => {
            let base = cursor.name()?;
            let offset = if cursor.eat("+") { cursor.integer()? } else { 0 };
            cursor.expect("]")?;
            Operand::Address(base, i32::try_from(offset).map_err(|_| "an offset has 32 bits")?.into())
        }
        name if cursor.eat("|") => Operand::Pair(name, cursor.take()?),
        name if cursor.eat("+") => Operand::Displaced(name, cursor.integer()?),
        name => Operand::Name(name),
    })
}

impl<'a> Statement<'a> {
    pub fn parse(word: &'a str, cursor: &mut Cursor<'a>) -> Checked<Self> {
        let mut parts = word.split('.');
        let opcode = parts.next().unwrap_or_default();
        Ok(Self { opcode, modifiers: parts.collect(), operands: cursor.list(";", operand)? })
    }

    fn find<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let index = self.modifiers.iter().position(|modifier| parse(modifier).is_some())?;
        parse(self.modifiers.remove(index))
    }

    /// Takes the first modifier that is among `names`, which spaces separate.
    pub fn choice(&mut self, names: &str) -> Option<&'a str> {
        self.find(|modifier| names.split(' ').any(|name| name == modifier).then_some(modifier))
    }

    pub fn required(&mut self, names: &str) -> Checked<&'a str> {
        self.choice(names).ok_or_else(|| format!("needs one of these modifiers: {names}"))
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.choice(name).is_some()
    }

    pub fn space(&mut self) -> Space {
        self.find(Space::parse).unwrap_or(Space::Generic)
    }

    /// Takes the first type among `names`.
    pub fn kind(&mut self, names: &str) -> Checked<Type> {
        self.choice(names).and_then(Type::parse).ok_or_else(|| format!("needs one of these types: {names}"))
    }

    pub fn is_float(&self) -> bool {
        self.modifiers.iter().copied().filter_map(Type::parse).any(Type::is_float)
    }

    pub fn exactly<const COUNT: usize>(&self) -> Checked<&[Operand<'a>; COUNT]> {
        self.operands.as_slice().try_into().map_err(|_| format!("takes {COUNT} operands"))
    }
}
