//! Small graphs beside ONNX Runtime: the operators of `com.microsoft`, which have no node tests, and the layers that
//! loading fuses and packs.

use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::writer::{FLOAT, Graph, bytes};
use super::{folder, load};
use crate::support::{Executor, Random};
use crate::tensor::twin::Twin;

on!(graphs_agree: serial, haswell, skylake, icelake, neon, simulator, webgpu; slow: cuda, opencl);

pub struct Case {
    /// Such as `x[2,3] W:i8[3] S[]=0.5 v[3]~1,2`: a name, a type unless it is `f32`, a shape, and the values or their range.
    /// One with a capital is a constant, and the others are inputs.
    tensors: String,
    /// Those whose names start with `y` give the outputs, as floats.
    pub nodes: String,
    /// How far a result may be from the peer's, as a share of the largest.
    budget: f64,
}

const FLOATS: f64 = 2e-5;
/// One step of a byte.
const BYTES: f64 = 1.0 / 100.0;

const GRIDS: &str = "A[]=0.02 B[]=0.05 Z:u8[]=120 U:u8[]=131 N:i8[]=0";
const CACHES: &str = "k[2,2,5,16] v[2,2,5,16] C[9,8] S[9,8]";

#[rustfmt::skip]
const TABLE: &[(&str, &str, f64)] = &[
    ("x[3,8] B[8]", "y = ms.BiasGelu x B; y1 = ms.FastGelu x B; y2 = ms.QuickGelu x alpha=1.5; y3 = ms.Gelu x", FLOATS),
    ("x[2,3,8] s[2,3,8] G[8] B[8] C[8]", "y _ _ y1 = ms.SkipLayerNormalization x s G B C epsilon=0.01", FLOATS),
    ("x[2,3,8] s[2,3,8] G[8]", "y _ _ y1 = ms.SkipSimplifiedLayerNormalization x s G epsilon=0.01", FLOATS),
    ("x[2,3,8] G[8]", "y = SimplifiedLayerNormalization x G epsilon=0.01 axis=-1", FLOATS),
    ("x[2,8] G[8] T[]=2 E[]=0.01 L:i64[1]=-1", "p = Pow x T; m = ReduceMean p L; a = Add m E; r = Sqrt a; d = Div x r; y = Mul G d", FLOATS),
    ("i:i32[2,3]~0,9 s:i32[2,3]~0,2 W[9,8] P[5,8] S[2,8] G[8] B[8] m:i32[2,3]=1,1,1,1,1,0",
     "y n = ms.EmbedLayerNormalization i s W P S G B m; y1 = Cast n to=1", FLOATS),
    ("a[2,5,3] b[2,4,5]", "y = ms.FusedMatMul a b transA=1 transB=1 alpha=0.5", FLOATS),
    ("x[1,4,6,6] W[5,4,3,3] B[5]", "y = ms.FusedConv x W B activation=LeakyRelu activation_params=0.25,", FLOATS),
    ("x[2,5,16] W[16,48] B[48] m:i32[2]=5,3", "y = ms.Attention x W B m num_heads=2; y1 = ms.Attention x W B num_heads=4 unidirectional=1", FLOATS),
    ("q[2,3,16] k[2,5,16] v[2,5,8] B[40] m:i32[2,5]=1,1,1,1,1,1,1,0,0,0", "y = ms.MultiHeadAttention q k v B m num_heads=2", FLOATS),
    ("q[2,1,32] a[2,1,32] b[2,1,32] k[2,2,5,16] v[2,2,5,16]", "y y1 y2 = ms.MultiHeadAttention q a b _ _ _ k v num_heads=2", FLOATS),
    ("x[2,3,32] p:i64[2,3]~0,9 C[9,8] S[9,8]", "y = ms.RotaryEmbedding x p C S; y1 = ms.RotaryEmbedding x p C S interleaved=1", FLOATS),
    ("q[2,1,64] a[2,1,32] b[2,1,32] l:i32[2]=5,5 t:i32[]=6 CACHES",
     "y y1 y2 = ms.GroupQueryAttention q a b k v l t C S num_heads=4 kv_num_heads=2 do_rotary=1", FLOATS),
    ("q[2,1,128] l:i32[2]=5,3 t:i32[]=6 CACHES",
     "y y1 y2 = ms.GroupQueryAttention q _ _ k v l t C S num_heads=4 kv_num_heads=2 do_rotary=1 rotary_interleaved=1 local_window_size=3", FLOATS),
    ("q[1,4,64] a[1,4,32] b[1,4,32] l:i32[1]=3 t:i32[]=4 C[9,8] S[9,8]",
     "y y1 y2 = ms.GroupQueryAttention q a b _ _ l t C S num_heads=4 kv_num_heads=2 do_rotary=1 softcap=2.0", FLOATS),
    ("x[1,96] m[9,96] W:u8[70,3,16] S[210]", "y = ms.MatMulNBits x W S K=96 N=70 bits=4 block_size=32; y1 = ms.MatMulNBits m W S K=96 N=70 bits=4 block_size=32", FLOATS),
    ("x[1,70] W:u8[9,3,16] S[27] Z:u8[18] B[9]", "y = ms.MatMulNBits x W S Z _ B K=70 N=9 bits=4 block_size=32", FLOATS),
    ("x[1,64] W:u8[9,2,32] S[18] Z:u8[18]", "y = ms.MatMulNBits x W S Z K=64 N=9 bits=8 block_size=32", FLOATS),
    ("i:i64[2,3]~0,7 W:u8[7,16] S[7,2]", "y = ms.GatherBlockQuantized W i S block_size=16 bits=4", FLOATS),
    // A table that is a layer's weights too, and the same codes with other scales or zero points.
    ("i:i64[2,9]~-70,70 W:u8[70,3,16] S[70,3] T[70,3] Z:u8[70,2] R:i64[2]=70,48",
     "w = Reshape W R; y = ms.GatherBlockQuantized w i S block_size=32 bits=4; y1 = ms.MatMulNBits y W S K=96 N=70 bits=4 block_size=32; \
      y2 = ms.GatherBlockQuantized w i T block_size=32 bits=4; y3 = ms.GatherBlockQuantized w i S Z block_size=32 bits=4", FLOATS),
    ("i:i64[20]~0,70 W:u8[70,3,16] S[70,3] Z:u8[70,2] E:u8[70,3] R:i64[2]=70,48",
     "w = Reshape W R; y = ms.GatherBlockQuantized w i S Z block_size=32 bits=4; y1 = ms.MatMulNBits y W S Z K=96 N=70 bits=4 block_size=32; \
      y2 = ms.GatherBlockQuantized w i S E block_size=16 bits=8; y3 = ms.MatMulNBits y2 W S E K=48 N=70 bits=8 block_size=16", FLOATS),
    // Weights that 16 bits hold are kept in 16.
    ("x[1,300] m[7,300] W:i8[300,70] B[70]", "w = Cast W to=1; p = MatMul x w; y = Add p B; y1 = Gemm m w B", FLOATS),
    ("q[1,4,3,8] k[1,2,1,5,8] v[1,2,1,5,8] E:i64[5]=1,2,2,5,8 R:i64[4]=1,4,5,8 H[]=0.5",
     "a = Expand k E; b = Reshape a R; c = Expand v E; d = Reshape c R; t = Transpose b perm=0,1,3,2; s = MatMul q t; \
      h = Mul s H; p = Softmax h; y = MatMul p d", FLOATS),
    // Winograd's filters take the first two.
    ("x[1,32,27,30] W[32,32,3,3] B[32] G[32] V[32]~1,2",
     "c = Conv x W B pads=1,1,1,1,; n = BatchNormalization c G B B V; a = Add n x; y = Relu a", FLOATS),
    ("x[2,64,9,8] W[48,64,3,3]", "c = Conv x W pads=0,1,2,1,; s = Sigmoid c; y = Mul c s", FLOATS),
    ("x[2,3,17,19] W[20,3,5,3] D[20,1,3,3] P[7,20,1,1] B[20] L[]=0 H[]=6",
     "c = Conv x W B strides=2,1, pads=2,1,2,1,; h = HardSwish c; d = Conv h D B group=20 pads=1,1,1,1,; r = Clip d L H; \
      y = Conv r P; y1 = MaxPool r kernel_shape=3,3, strides=2,2, ceil_mode=1; y2 = GlobalAveragePool r", FLOATS),
    ("x[2,5,9,41] D[5,1,5,5] E[10,1,3,3] B[5]",
     "y = Conv x D B group=5 pads=2,2,2,2,; y1 = Conv x D group=5 strides=2,2, pads=1,2,0,2,; y2 = Conv x E group=5 dilations=2,2,; \
      y3 = MaxPool x kernel_shape=3,3, strides=2,2, pads=1,1,1,1,; y4 = AveragePool x kernel_shape=3,3, pads=1,1,1,1,", FLOATS),
    ("x[2,6,5,7] W[6,4,3,4] B[8]", "c = ConvTranspose x W B group=2 strides=2,3, pads=1,0,1,2, output_padding=1,0,; y = Relu c", FLOATS),
    ("x[1,8,7,9] W:i8[12,8,3,3] S[12]~0.002,0.003 GRIDS",
     "q = QuantizeLinear x A Z; f = DequantizeLinear q A Z; w = DequantizeLinear W S axis=0; c = Conv f w pads=1,1,1,1,; r = Relu c; \
      o = QuantizeLinear r A Z; d = DequantizeLinear o A Z; p = MaxPool d kernel_shape=2,2,; e = QuantizeLinear p A Z; y = DequantizeLinear e A Z", 2.0 * BYTES),
    ("a:u8[3,8] b:u8[3,8] GRIDS",
     "s = ms.QLinearAdd a A Z b B U B U; y = Cast s to=1; p = ms.QLinearMul a A Z b A U B U; y1 = Cast p to=1; \
      g = ms.QLinearSigmoid a B Z A U; y2 = Cast g to=1; r = ms.QLinearLeakyRelu a A Z A U alpha=0.5; y3 = Cast r to=1; \
      c = ms.QLinearConcat B U a A Z b B U axis=1; y4 = Cast c to=1; m = ms.QLinearSoftmax a B Z A U opset=13; y5 = Cast m to=1", BYTES),
    ("x:u8[1,3,4,4] GRIDS",
     "g = ms.QLinearGlobalAveragePool x A Z A U channels_last=0; y = Cast g to=1; p = ms.QLinearAveragePool x A Z A U kernel_shape=2,2,; y1 = Cast p to=1", BYTES),
    ("x:u8[3,20] W:i8[5,20] C:i32[5]~-900,900 T[]=4 GRIDS", "y = ms.QGemm x A Z W B N C transB=1; q = ms.QGemm x A Z W B N C T U transB=1; y1 = Cast q to=1", BYTES),
];

pub fn cases() -> impl Iterator<Item = Case> {
    TABLE.iter().map(|&(tensors, nodes, budget)| Case {
        tensors: tensors.replace("GRIDS", GRIDS).replace("CACHES", CACHES),
        nodes: nodes.replace("ms.", "com.microsoft."),
        budget,
    })
}

/// The file of a case, and its inputs.
pub fn written(session: &Session, case: &Case) -> Result<(Vec<u8>, Vec<Tensor>)> {
    let (mut random, mut graph, mut inputs) = (Random::new(20), Graph::default(), Vec::new());
    let numbers = |list: &str| list.split_terminator(',').map(|x| x.parse().unwrap()).collect::<Vec<f64>>();
    for (head, tail) in case.tensors.split_whitespace().map(|text| text.split_once('[').unwrap()) {
        let ((name, kind), (shape, values)) =
            (head.split_once(':').unwrap_or((head, "f32")), tail.split_once(']').unwrap());
        // Weights of 7 bits keep the peer's sums from saturating.
        let (dtype, element, usual) = match kind {
            "f32" => (DType::F32, FLOAT, -1.0..1.0),
            "u8" => (DType::U8, 2, 0.0..256.0),
            "i8" => (DType::I8, 3, -64.0..64.0),
            "i32" => (DType::I32, 6, 0.0..1.0),
            _ => (DType::I64, 7, 0.0..1.0),
        };
        let shape = Vec::from_iter(numbers(shape).into_iter().map(|size| size as usize));
        let twin = match values.split_at_checked(1).map(|(sign, list)| (sign, numbers(list))) {
            Some(("=", values)) => Twin { shape, values },
            range => Twin::random(&mut random, &shape, dtype, range.map_or(usual, |(_, ends)| ends[0]..ends[1])),
        };
        let sizes = Vec::from_iter(twin.shape.iter().map(|&size| size as i64));
        graph = if name.starts_with(char::is_lowercase) {
            inputs.push(twin.tensor(session, dtype));
            graph.input(name, element, &sizes)
        } else if dtype == DType::F32 {
            graph.floats(name, &sizes, &twin.values)
        } else {
            let raw = twin.values.iter().flat_map(|&x| (x as i64).to_le_bytes().into_iter().take(dtype.size()));
            graph.stored(name, element, &sizes, bytes(9, raw.collect::<Vec<_>>()))
        };
    }
    let results = case.nodes.split(';').flat_map(|node| node.split_whitespace().take_while(|&word| word != "="));
    let graph = results
        .filter(|name| name.starts_with('y'))
        .fold(graph.nodes(&case.nodes), |graph, name| graph.output(name, FLOAT));
    Ok((graph.file(21), inputs))
}

fn results(session: &Session, case: &Case) -> Result<Vec<Twin>> {
    let (file, inputs) = written(session, case)?;
    let outputs = folder::run(&load(session, &file)?, &Vec::from_iter(inputs.into_iter().map(Into::into)))?;
    Ok(outputs.iter().map(|output| Twin::of(&output.tensors()[0])).collect())
}

fn graphs_agree(session: &Executor) -> Result<()> {
    let Some(peer) = Executor::named("onnx")? else { return Ok(()) };
    let mut failures = Vec::new();
    for (_, case) in cases().enumerate().filter(|(number, _)| session.samples(*number)) {
        let (found, expected) = match (results(session, &case), results(&peer, &case)) {
            (Ok(found), Ok(expected)) => (found, expected),
            (found, expected) => {
                failures.push(format!("{}: {:?}; the peer: {:?}", case.nodes, found.err(), expected.err()));
                continue;
            }
        };
        for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
            let slack = case.budget * expected.values.iter().fold(0.0, |largest, x| x.abs().max(largest));
            let wrong =
                found.values.iter().zip(&expected.values).find(|(x, y)| !(0.0..=slack).contains(&(*x - *y).abs()));
            if found.shape != expected.shape || wrong.is_some() {
                failures.push(format!(
                    "{}: output {index}, {:?} for {:?}: {wrong:?}",
                    case.nodes, found.shape, expected.shape
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
