//! Splits PTX text into tokens and reads names and literals from them.

use super::Checked;

#[derive(Clone, Copy)]
pub struct Token<'a> {
    text: &'a str,
    line: u32,
}

/// A constant as written: a float keeps its bits.
#[derive(Clone, Copy, Debug)]
pub enum Literal {
    Integer(u64),
    Single(u32),
    Double(u64),
}

fn follows(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

/// The length of the name, opcode or number that `rest` starts with. A directive ends at the next dot.
fn word_length(rest: &[u8]) -> usize {
    let decimal = rest[0].is_ascii_digit() && !rest.get(1).is_some_and(|byte| b"xXfFdD".contains(byte));
    let mut end = 1;
    while let Some(&byte) = rest.get(end) {
        let exponent_sign = decimal && b"+-".contains(&byte) && b"eE".contains(&rest[end - 1]);
        if follows(byte) || exponent_sign || (byte == b'.' && rest[0] != b'.') {
            end += 1;
        } else if rest[end..].starts_with(b"::") {
            end += 2;
        } else {
            break;
        }
    }
    end
}

pub fn split(text: &str) -> Checked<Vec<Token<'_>>> {
    if !text.is_ascii() {
        return Err("PTX is ASCII, even in comments".into());
    }
    let (mut tokens, mut rest, mut line) = (Vec::new(), text, 1);
    while let Some(first) = rest.bytes().next() {
        let (length, keep) = if first.is_ascii_whitespace() {
            (1, false)
        } else if rest.starts_with("//") {
            (rest.find('\n').unwrap_or(rest.len()), false)
        } else if let Some(comment) = rest.strip_prefix("/*") {
            (comment.find("*/").ok_or_else(|| format!("line {line}: the comment never ends"))? + 4, false)
        } else if let Some(string) = rest.strip_prefix('"') {
            (string.find('"').ok_or_else(|| format!("line {line}: the string never ends"))? + 2, true)
        } else if follows(first) || first == b'%' || first == b'.' {
            (word_length(rest.as_bytes()), true)
        } else {
            (1, true)
        };
        let (text, after) = rest.split_at(length);
        if keep {
            tokens.push(Token { text, line });
        } else {
            line += text.matches('\n').count() as u32;
        }
        rest = after;
    }
    Ok(tokens)
}

fn parse_literal(text: &str) -> Option<Literal> {
    let (prefix, digits) = text.split_at(text.len().min(2));
    let integer = |digits: &str, radix| {
        u64::from_str_radix(digits.strip_suffix('U').unwrap_or(digits), radix).ok().map(Literal::Integer)
    };
    match prefix {
        "0f" | "0F" if digits.len() == 8 => u32::from_str_radix(digits, 16).ok().map(Literal::Single),
        "0d" | "0D" if digits.len() == 16 => u64::from_str_radix(digits, 16).ok().map(Literal::Double),
        "0x" | "0X" => integer(digits, 16),
        "0b" | "0B" => integer(digits, 2),
        _ if !text.starts_with(|first: char| first.is_ascii_digit()) => None,
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(|value: f64| Literal::Double(value.to_bits())),
        _ => integer(text, if text.starts_with('0') { 8 } else { 10 }),
    }
}

/// A position among the tokens.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    rest: &'a [Token<'a>],
    /// The line of the token last taken.
    pub line: u32,
}

impl<'a> Cursor<'a> {
    pub fn new(tokens: &'a [Token<'a>]) -> Self {
        Self { rest: tokens, line: 1 }
    }

    /// The next token, which is empty at the end.
    pub fn peek(&self) -> &'a str {
        self.rest.first().map_or("", |token| token.text)
    }

    pub fn take(&mut self) -> Checked<&'a str> {
        let (token, rest) = self.rest.split_first().ok_or("the text ends too early")?;
        (self.rest, self.line) = (rest, token.line);
        Ok(token.text)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.peek() == text && self.take().is_ok()
    }

    pub fn expect(&mut self, text: &str) -> Checked<()> {
        let found = self.take()?;
        if found == text { Ok(()) } else { Err(format!("expected `{text}`, found `{found}`")) }
    }

    pub fn skip_line(&mut self) {
        while self.rest.first().is_some_and(|token| token.line == self.line) {
            self.rest = &self.rest[1..];
        }
    }

    pub fn name(&mut self) -> Checked<&'a str> {
        let text = self.take()?;
        let (first, rest) = (text.as_bytes()[0], &text.as_bytes()[1..]);
        let starts = first.is_ascii_alphabetic() || (b"_$%".contains(&first) && !rest.is_empty());
        if starts && rest.iter().copied().all(follows) { Ok(text) } else { Err(format!("`{text}` is not a name")) }
    }

    pub fn literal(&mut self) -> Checked<Literal> {
        let negative = self.eat("-");
        let text = self.take()?;
        match parse_literal(text).ok_or_else(|| format!("`{text}` is not a number"))? {
            literal if !negative => Ok(literal),
            Literal::Integer(value) => Ok(Literal::Integer(value.wrapping_neg())),
            Literal::Double(bits) => Ok(Literal::Double(bits ^ 1 << 63)),
            Literal::Single(_) => Err("a 0f literal cannot be part of an expression".into()),
        }
    }

    pub fn integer(&mut self) -> Checked<i64> {
        match self.literal()? {
            Literal::Integer(value) => Ok(value as i64),
            _ => Err("expected an integer".into()),
        }
    }

    /// An integer from 0 to 2^30.
    pub fn count(&mut self) -> Checked<usize> {
        let value = self.integer()?;
        if (0..=1 << 30).contains(&value) { Ok(value as usize) } else { Err(format!("{value} is out of range")) }
    }

    /// The items, parted by commas, up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }
}
