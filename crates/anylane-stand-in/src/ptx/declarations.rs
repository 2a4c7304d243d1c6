//! Parses what a module declares: its header, variables and the signatures of its functions.

use super::tokens::Cursor;
use super::types::{Kind, PREDICATE, Space, Type};
use super::{Checked, volume};

/// A register, when it has no space, or a variable.
#[derive(Clone)]
pub struct Declaration<'a> {
    pub name: &'a str,
    pub space: Option<Space>,
    pub element: Type,
    pub size: usize,
    pub alignment: usize,
    /// An `.extern .shared` array, whose size the launch gives.
    pub dynamic: bool,
    pub initial: Vec<u8>,
}

pub struct Function<'a> {
    pub name: &'a str,
    pub entry: bool,
    pub results: Vec<Declaration<'a>>,
    pub parameters: Vec<Declaration<'a>>,
    pub max_threads: Option<u64>,
    pub required_threads: Option<[u32; 3]>,
    /// Just after the opening brace. A prototype has none.
    pub body: Option<Cursor<'a>>,
}

#[derive(Default)]
pub struct Source<'a> {
    /// Ten times the ISA version.
    pub version: u32,
    pub target: u32,
    /// The target ends in `a`, and so runs on no later architecture.
    pub exact_target: bool,
    pub variables: Vec<Declaration<'a>>,
    pub functions: Vec<Function<'a>>,
}

/// Each target with the ISA version that introduced it.
#[rustfmt::skip]
const TARGETS: [(u32, u32); 19] = [
    (50, 40), (52, 41), (53, 42), (60, 50), (61, 50), (62, 50), (70, 60), (72, 61), (75, 63), (80, 70), (86, 71),
    (87, 74), (89, 78), (90, 78), (100, 86), (103, 88), (110, 90), (120, 87), (121, 88),
];

pub fn version(cursor: &mut Cursor<'_>) -> Checked<u32> {
    cursor.expect(".version")?;
    match *cursor.take()?.as_bytes() {
        [major @ b'1'..=b'9', b'.', minor @ b'0'..=b'9'] => Ok(u32::from(major - b'0') * 10 + u32::from(minor - b'0')),
        _ => Err("the version is not of the form 7.0".into()),
    }
}

/// The alignment, if given, and type that follow a state space.
pub fn element(cursor: &mut Cursor<'_>) -> Checked<(Option<usize>, Type)> {
    let alignment = if cursor.eat(".align") { Some(cursor.count()?) } else { None };
    if alignment.is_some_and(|alignment| !alignment.is_power_of_two() || alignment > 1 << 16) {
        return Err("an alignment is a power of two".into());
    }
    let word = cursor.take()?;
    let element = word.strip_prefix('.').and_then(Type::parse).filter(|element| element.kind != Kind::BFloat);
    Ok((alignment, element.ok_or_else(|| format!("`{word}` is not a type that the stand-in knows"))?))
}

/// What follows the state space in the declaration of a variable, short of the semicolon.
pub fn variable<'a>(cursor: &mut Cursor<'a>, space: Space, external: bool) -> Checked<Declaration<'a>> {
    let (alignment, element) = element(cursor)?;
    if element == PREDICATE {
        return Err("a predicate lives only in a register".into());
    }
    if space == Space::Parameter && cursor.eat(".ptr") {
        let _ = [".global", ".shared", ".const", ".local"].iter().any(|space| cursor.eat(space));
        if cursor.eat(".align") {
            cursor.count()?;
        }
    }
    let name = cursor.name()?;
    let array = cursor.eat("[");
    let mut length = Some(1);
    if array {
        length = if cursor.peek() == "]" { None } else { Some(cursor.count()?) };
        cursor.expect("]")?;
    }
    let mut initial = Vec::new();
    if cursor.eat("=") {
        if !matches!(space, Space::Global | Space::Constant) {
            return Err(format!("`{name}`: only .global and .const variables have initialisers"));
        }
        let literals = if array {
            cursor.expect("{")?;
            cursor.list("}", Cursor::literal)?
        } else {
            vec![cursor.literal()?]
        };
        if literals.len() > *length.get_or_insert(literals.len()) {
            return Err(format!("`{name}` has more initialisers than elements"));
        }
        for literal in literals {
            initial.extend(&element.encode(literal)?.to_le_bytes()[..element.size()]);
        }
    }
    let (size, dynamic) = (length.unwrap_or(0) * element.size(), external && space == Space::Shared);
    if external != dynamic || (size == 0) != dynamic {
        return Err(format!("`{name}` is empty or defined elsewhere"));
    }
    let alignment = alignment.unwrap_or(element.size());
    Ok(Declaration { name, space: Some(space), element, size, alignment, dynamic, initial })
}

fn parameter<'a>(cursor: &mut Cursor<'a>) -> Checked<Declaration<'a>> {
    if !cursor.eat(".reg") {
        cursor.expect(".param")?;
        return variable(cursor, Space::Parameter, false);
    }
    let (element, name) = (element(cursor)?.1, cursor.name()?);
    let (size, initial) = (element.size(), Vec::new());
    Ok(Declaration { name, space: None, element, size, alignment: 1, dynamic: false, initial })
}

fn extents(cursor: &mut Cursor<'_>) -> Checked<[u32; 3]> {
    let mut extents = [1; 3];
    for (axis, extent) in extents.iter_mut().enumerate() {
        if axis == 0 || cursor.eat(",") {
            *extent = cursor.count()? as u32;
        }
    }
    if extents.iter().all(|extent| (1..=1024).contains(extent)) { Ok(extents) } else { Err("bad block size".into()) }
}

fn function<'a>(cursor: &mut Cursor<'a>, entry: bool) -> Checked<Function<'a>> {
    let results = if !entry && cursor.eat("(") { cursor.list(")", parameter)? } else { Vec::new() };
    let name = cursor.name()?;
    let parameters = if cursor.eat("(") { cursor.list(")", parameter)? } else { Vec::new() };
    if entry && parameters.iter().any(|parameter| parameter.space.is_none()) {
        return Err("a kernel's parameters are in .param".into());
    }
    let mut function =
        Function { name, entry, results, parameters, max_threads: None, required_threads: None, body: None };
    loop {
        match cursor.take()? {
            ".maxntid" if entry => function.max_threads = Some(volume(extents(cursor)?)),
            ".reqntid" if entry => function.required_threads = Some(extents(cursor)?),
            ".minnctapersm" | ".maxnreg" if entry => drop(cursor.count()?),
            ".noreturn" if !entry => {}
            ";" => return Ok(function),
            "{" => break,
            other => return Err(format!("unexpected `{other}` after the parameters of `{name}`")),
        }
    }
    if function.max_threads.is_some() && function.required_threads.is_some() {
        return Err(".maxntid and .reqntid exclude each other".into());
    }
    function.body = Some(*cursor);
    let mut depth = 1;
    while depth > 0 {
        match cursor.take()? {
            "{" => depth += 1,
            "}" => depth -= 1,
            _ => {}
        }
    }
    Ok(function)
}

pub fn source<'a>(cursor: &mut Cursor<'a>) -> Checked<Source<'a>> {
    let version = version(cursor)?;
    cursor.expect(".target")?;
    let name = cursor.take()?;
    let number = name.strip_prefix("sm_").and_then(|number| number.trim_end_matches('a').parse().ok());
    let &(target, introduced) =
        TARGETS.iter().find(|(target, _)| Some(*target) == number).ok_or_else(|| format!("unknown target {name}"))?;
    let exact_target = name.ends_with('a');
    if version < introduced || (exact_target && (version < 80 || target < 90)) {
        return Err(format!(".version {}.{} does not support .target {name}", version / 10, version % 10));
    }
    cursor.expect(".address_size")?;
    cursor.expect("64")?;
    let mut source = Source { version, target, exact_target, ..Source::default() };
    while !cursor.peek().is_empty() {
        let external = cursor.eat(".extern");
        let _ = external || cursor.eat(".visible") || cursor.eat(".weak");
        match cursor.take()? {
            ".file" => cursor.skip_line(),
            word @ (".entry" | ".func") => {
                let function = function(cursor, word == ".entry")?;
                let defined = |other: &Function<'_>| other.name == function.name && other.body.is_some();
                if function.body.is_some() && source.functions.iter().any(defined) {
                    return Err(format!("`{}` is defined twice", function.name));
                }
                source.functions.push(function);
            }
            word => {
                let space = word.strip_prefix('.').and_then(Space::parse);
                let space = space.filter(|space| !matches!(space, Space::Local | Space::Parameter));
                let variable = variable(cursor, space.ok_or_else(|| format!("unexpected `{word}`"))?, external)?;
                cursor.expect(";")?;
                if source.variables.iter().any(|other| other.name == variable.name) {
                    return Err(format!("`{}` is declared twice", variable.name));
                }
                source.variables.push(variable);
            }
        }
    }
    Ok(source)
}
