//! ONNX models. A file is read into a graph, simplified, fused and placed on a device; or it goes to ONNX Runtime.

mod census;
mod defaults;
mod fuse;
mod graph;
mod needs;
mod operators;
mod plan;
mod port;
mod read;
mod simplify;
mod weights;

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use anylane_core::{Result, during, memory};
use anylane_runtime::Session;
use anylane_runtime::internal::context;
use prost::Message;

use self::defaults::Defaults;
use self::plan::Plan;
pub use self::port::{Outputs, Port};
use self::weights::Folder;
use crate::files::{Source, damaged, with_path};
use crate::{Tensor, proto, vendor};

/// The limit of Protocol Buffers. A larger model keeps its weights in other files.
const LARGEST_FILE: u64 = 1 << 31;
/// The keys of a model's fields, with one of which its file starts.
const FIRST_BYTES: [u8; 12] = [0x08, 0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42, 0x72, 0xa2, 0xca, 0xd2];
/// A bound on the memory that loading takes for each node, name and attribute, in allocations too small to check.
const PART_BYTES: usize = 512;
/// Before this version of the format every weight had to be listed as an input, and none had a default.
const WITH_DEFAULTS: i64 = 4;

/// An ONNX model with its weights on a session's device. Many threads may run it at once.
pub struct Model {
    session: Session,
    inputs: Vec<Port>,
    optional_inputs: Vec<Port>,
    outputs: Vec<Port>,
    engine: Engine,
}

#[allow(clippy::large_enum_variant)]
enum Engine {
    Own(Plan, Option<Defaults>),
    #[cfg(feature = "onnx")]
    Vendor(vendor::runtime::Loaded),
}

/// The graph, and the versions of the standard operators and of the format.
fn parse(path: &Path) -> Result<(proto::Graph, [i64; 2])> {
    if let Ok(metadata) = path.metadata() {
        ensure!(metadata.is_file() || metadata.is_dir(), damaged, "this is a pipe or a device, not a file");
        ensure!(metadata.len() <= LARGEST_FILE, damaged, "it is over the 2 GiB that an ONNX file can hold");
    }
    let start = Source::open(path)?.up_to(256)?;
    let usual =
        if start.is_empty() { "the file is empty" } else { "this is not an ONNX model, or it is truncated or damaged" };
    let foreign = || damaged(Source::impostor(&start).unwrap_or(usual));
    start.first().filter(|key| FIRST_BYTES.contains(key)).ok_or_else(foreign)?;
    let bytes = prost::bytes::Bytes::from(Source::open(path)?.up_to(LARGEST_FILE)?);
    let parts = census::parts(&bytes).ok_or_else(foreign)?;
    ensure!(parts <= census::MOST_PARTS, damaged, "it has over {} nodes, names and attributes", census::MOST_PARTS);
    memory::require(parts * PART_BYTES)?;
    let proto::Model { graph, opsets, format } = proto::Model::decode(bytes).map_err(|_| foreign())?;
    let opset = opsets.iter().find(|opset| needs::is_standard(&opset.domain)).map_or(0, |opset| opset.version);
    Ok((graph.filter(|graph| !graph.outputs.is_empty() && !opsets.is_empty()).ok_or_else(foreign)?, [opset, format]))
}

impl Model {
    /// Reads a model, and any external data in its folder.
    ///
    /// If it needs operators or types that Anylane lacks, the error names them all. On the `Onnx` back end the whole
    /// model goes to ONNX Runtime, with all of its operators.
    pub fn load(session: &Session, path: impl AsRef<Path>) -> Result<Self> {
        with_path("load", path.as_ref(), || Self::from_file(session, path.as_ref()))
    }

    fn from_file(session: &Session, path: &Path) -> Result<Self> {
        let ((mut graph, [opset, format]), folder) = (parse(path)?, Folder::of(path));
        let weights: HashSet<&str> = graph.initializers.iter().map(|stored| stored.name.as_str()).collect();
        let optional = graph.inputs.extract_if(.., |input| weights.contains(input.name.as_str()));
        let optional_inputs: Vec<_> =
            optional.flat_map(|input| Port::new(&input)).filter(|_| format >= WITH_DEFAULTS).collect();
        needs::check(&graph, (!vendor::is_wanted(session)).then_some(opset))?;
        let ports = |values: &[proto::Value]| values.iter().map(Port::new).collect::<Result<Vec<_>>>();
        let (inputs, outputs) = (ports(&graph.inputs)?, ports(&graph.outputs)?);
        #[cfg(feature = "onnx")]
        if vendor::is_wanted(session) {
            for stored in graph.tensors().filter(|stored| stored.is_external) {
                folder.locate(stored)?;
            }
            drop(graph);
            let engine = Engine::Vendor(vendor::runtime::Loaded::from_file(session, path)?);
            return Ok(Self { session: session.clone(), inputs, optional_inputs, outputs, engine });
        }
        let mut graph = read::graph(graph, &optional_inputs, opset, folder)?;
        let defaults = Defaults::split_off(&mut graph, optional_inputs.len());
        let engine = Engine::Own(Plan::new(session, graph)?, defaults);
        Ok(Self { session: session.clone(), inputs, optional_inputs, outputs, engine })
    }

    /// What [`run`](Self::run) needs.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What it also takes: the inputs that have a default value. The first run that gives one prepares the model again.
    pub fn optional_inputs(&self) -> &[Port] {
        &self.optional_inputs
    }

    /// What [`run`](Self::run) gives.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// A handle to the context that it belongs to.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Runs it on a tensor for each input, in any order. The tensors and the results are in the model's session.
    pub fn run(&self, inputs: &[(&str, &Tensor)]) -> Result<Outputs> {
        during("run", || {
            let (needed, optional) = port::matched(&self.inputs, &self.optional_inputs, inputs)?;
            inputs.iter().try_for_each(|(_, input)| context(&self.session).owns(input.session()))?;
            let results = match &self.engine {
                Engine::Own(_, Some(defaults)) if inputs.len() > needed.len() => {
                    defaults.run(&self.session, needed, optional)?
                }
                Engine::Own(plan, _) => plan.run(needed)?,
                #[cfg(feature = "onnx")]
                Engine::Vendor(loaded) => loaded.run(&self.session, inputs)?,
            };
            let named = |(port, result): (&Port, Tensor)| match result.dtype() {
                dtype if dtype == port.dtype() => Ok((port.name().to_owned(), result)),
                dtype => Err(damaged(format_args!("the model declares the output {port}, and computes {dtype}"))),
            };
            self.outputs.iter().zip(results).map(named).collect::<Result<_>>().map(Outputs)
        })
    }

    /// The operators that Anylane's own kernels run, in alphabetical order.
    pub fn operators() -> Vec<&'static str> {
        let mut names: Vec<_> = operators::all().map(|operator| operator.name).collect();
        names.sort_unstable();
        names
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|ports| port::listed(ports, ", "));
        write!(f, "Model({inputs}) -> ({outputs}) on {}", self.session.device())
    }
}
