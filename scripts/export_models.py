"""Exports models with PyTorch's two ONNX exporters, and saves ONNX Runtime's outputs for some inputs.

Usage: export_models.py DIRECTORY. Each case becomes a folder in the layout of ONNX's own node tests, which the suite
runs when ANYLANE_ONNX_MODELS names the directory. It needs torch, transformers, onnx, onnxscript and onnxruntime.
"""

import sys
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download

Inputs = dict[str, Any]
TEXTS = ["A short line.", "The quick brown fox jumps over the lazy dog, and then it does so again, for the exercise."]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """A model of `transformers` with positional inputs and one output."""

    def __init__(self, model: Any, names: list[str], options: dict[str, bool]) -> None:
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.options)[0]


def reference(path: Path) -> Any:
    """A model may allow the inputs of products with weights of 4 bits to be rounded to bytes. The reference does not."""
    model = onnx.load(path, load_external_data=False)
    levels = [entry for node in model.graph.node for entry in node.attribute if entry.name == "accuracy_level"]
    if not levels:
        return onnxruntime.InferenceSession(path)
    for level in levels:
        level.i = 1
    onnx.load_external_data_for_model(model, str(path.parent))
    return onnxruntime.InferenceSession(model.SerializeToString())


def record(folder: Path, cases: list[Inputs]) -> None:
    """Saves each case's inputs, and what ONNX Runtime makes of them."""
    session = reference(folder / "model.onnx")
    for number, inputs in enumerate(cases):
        data = folder / f"test_data_set_{number}"
        data.mkdir(exist_ok=True)
        arrays = {value.name: inputs[value.name].numpy() for value in session.get_inputs()}
        for kind, values in [("input", arrays.values()), ("output", session.run(None, arrays))]:
            for index, value in enumerate(values):
                onnx.save_tensor(onnx.numpy_helper.from_array(value), data / f"{kind}_{index}.pb")


def export(folder: Path, model: Any, cases: list[Inputs], opset: int, **options: bool) -> None:
    """Up to opset 17 this is the TorchScript exporter, and from 18 on the one that is built on `torch.export`."""
    folder.mkdir(parents=True, exist_ok=True)
    names, example = list(cases[0]), tuple(cases[0].values())
    axes = {name: {0: "batch"} if name == "pixel_values" else {0: "batch", 1: "length"} for name in names}
    dynamic = {"dynamic_shapes": (tuple(axes.values()),)} if opset >= 18 else {"dynamic_axes": axes}
    wrapped = FirstOutput(model, names, options).eval()
    path = folder / "model.onnx"
    torch.onnx.export(wrapped, example, path, input_names=names, opset_version=opset, dynamo=opset >= 18, **dynamic)
    record(folder, cases)


def sentences(name: str) -> list[Inputs]:
    """A padded batch, and one short line."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return [dict(tokenizer(texts, padding=True, return_tensors="pt")) for texts in [TEXTS, TEXTS[:1]]]


def single_operators(root: Path) -> None:
    """Models of one node on rows of 1,024, which the benchmarks time too."""
    generator = torch.Generator().manual_seed(1)
    for operator, names in [("Softmax", ["x"]), ("LayerNormalization", ["x", "gain", "bias"]), ("Gelu", ["x"])]:
        shapes: Inputs = {"x": ["rows", 1024], "y": ["rows", 1024], "gain": [1024], "bias": [1024]}
        ports = [
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shapes[name]) for name in [*names, "y"]
        ]
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node(operator, names, ["y"])], operator, ports[:-1], ports[-1:]
        )
        (root / operator).mkdir(parents=True, exist_ok=True)
        model = onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", 20)])
        onnx.save(model, root / operator / "model.onnx")
        record(
            root / operator,
            [
                {
                    name: torch.randn(shape, generator=generator)
                    for name, shape in [("x", [3, 1024]), ("gain", [1024]), ("bias", [1024])]
                }
            ],
        )


def main() -> None:
    root = Path(sys.argv[1])
    single_operators(root)
    for name, file in [("minilm", "model.onnx"), ("minilm-quantised", "model_quantized.onnx")]:
        (root / name).mkdir(parents=True, exist_ok=True)
        source = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))
        (root / name / "model.onnx").write_bytes(source.read_bytes())
        record(root / name, sentences(MINILM))

    for opset, attention, dtype in [(14, "eager", "float16"), (17, "sdpa", "float32"), (18, "sdpa", "float16")]:
        model = transformers.AutoModel.from_pretrained(MINILM, attn_implementation=attention, dtype=dtype)
        export(root / f"minilm-{dtype}-{opset}", model, sentences(MINILM), opset)

    gpt2 = "distilbert/distilgpt2"
    for opset, attention in [(14, "eager"), (18, "sdpa"), (23, "sdpa")]:
        model = transformers.AutoModelForCausalLM.from_pretrained(gpt2, attn_implementation=attention)
        export(root / f"gpt2-{opset}", model, sentences(gpt2), opset, use_cache=False)

    resnet = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    generator = numpy.random.default_rng(1)
    images = [generator.standard_normal((batch, 3, 224, 224), numpy.float32) for batch in [2, 1]]
    for opset in [11, 20]:
        export(root / f"resnet-{opset}", resnet, [{"pixel_values": torch.from_numpy(one)} for one in images], opset)


if __name__ == "__main__":
    main()
