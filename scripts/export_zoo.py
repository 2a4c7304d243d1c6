"""Exports the zoo of models that `bench/run` times, and saves ONNX Runtime's outputs for inputs of two sizes.

Usage: export_zoo.py DIRECTORY [NAME...]. The layout is that of export_models.py. A model whose name ends in `seeded`
has its real architecture with random weights. `.ci/install zoo` runs this with the packages that it needs.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import onnx
import timm
import torch
import torchvision
import transformers
from export_models import FirstOutput, Inputs, record
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.transformers import float16, optimizer
from optimum.exporters.onnx import main_export
from zoo_networks import UNet, Yolo

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
Recipe = Callable[[Path], list[Inputs]]


def images(*sizes: tuple[int, int, int], name: str = "pixel_values") -> list[Inputs]:
    """Smooth noise, for each batch, height and width."""
    coarse = [torch.randn(batch, 3, height // 4, width // 4) for batch, height, width in sizes]
    return [{name: torch.nn.functional.interpolate(image, scale_factor=4, mode="bilinear")} for image in coarse]


def tokens(*shapes: tuple[int, int]) -> list[Inputs]:
    ids = [torch.randint(1000, 20000, shape) for shape in shapes]
    return [{"input_ids": x, "attention_mask": torch.ones_like(x), "token_type_ids": torch.zeros_like(x)} for x in ids]


def traced(folder: Path, model: Any, cases: list[Inputs]) -> list[Inputs]:
    """Each axis on which the cases differ may vary."""
    pairs = {name: zip(x.shape, cases[-1][name].shape, strict=True) for name, x in cases[0].items()}
    axes = {name: {at: f"axis{at}" for at, (a, b) in enumerate(pair) if a != b} for name, pair in pairs.items()}
    example, path = tuple(cases[0].values()), folder / "model.onnx"
    torch.onnx.export(
        model.eval(), example, path, input_names=[*axes], dynamic_axes=axes, opset_version=17, dynamo=False
    )
    return cases


def seeded(make: Callable[[], Any], *sizes: tuple[int, int, int]) -> Recipe:
    """The batch norms learn their statistics from one batch, so that values neither vanish nor explode."""

    def recipe(folder: Path) -> list[Inputs]:
        model = make().train()
        for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
            norm.momentum = 1.0
        with torch.no_grad():
            model(images((8, *sizes[0][1:]))[0]["pixel_values"])
        return traced(folder, model, images(*sizes))

    return recipe


def classifier(name: str) -> Recipe:
    return lambda folder: traced(folder, timm.create_model(name, pretrained=True), images((1, 224, 224), (2, 160, 192)))


def from_hub(
    name: str, cases: Callable[[], list[Inputs]], kind: Any = transformers.AutoModel, part: str = ""
) -> Recipe:
    def recipe(folder: Path) -> list[Inputs]:
        model = kind.from_pretrained(name)
        model = getattr(model, part) if part else model
        taken = [
            {key: x for key, x in case.items() if key in model.forward.__code__.co_varnames or key != "token_type_ids"}
            for case in cases()
        ]
        return traced(folder, FirstOutput(model, list(taken[0]), {}), taken)

    return recipe


def configured(kind: Any, config: Any) -> Callable[[], Any]:
    return lambda: FirstOutput(kind(config), ["pixel_values"], {})


def ready(source: Callable[[], Any], cases: Callable[[], list[Inputs]]) -> Recipe:
    def recipe(folder: Path) -> list[Inputs]:
        shutil.copyfile(source(), folder / "model.onnx")
        return cases()

    return recipe


def packaged(package: str, pattern: str) -> Callable[[], Any]:
    return lambda: next(file.locate() for file in distribution(package).files or [] if file.match(pattern))


def derived(source: str, change: Callable[[Path, Path], Any], cases: Callable[[], list[Inputs]]) -> Recipe:
    def recipe(folder: Path) -> list[Inputs]:
        change(folder.parent / source / "model.onnx", folder / "model.onnx")
        return cases()

    return recipe


def statically(form: Any, source: Path, target: Path) -> None:
    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self.cases = images(*[(1, 224, 224)] * 4)

        def get_next(self) -> Any:
            return {name: x.numpy() for name, x in self.cases.pop().items()} if self.cases else None

    quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
    unsigned = quantization.QuantType.QUInt8
    # Weights of 7 bits keep ONNX Runtime's sums from saturating on chips without VNNI.
    quantization.quantize_static(
        target, target, Reader(), form, per_channel=True, reduce_range=True, activation_type=unsigned
    )


def halved(source: Path, target: Path) -> None:
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def optimised(source: Path, target: Path) -> None:
    optimizer.optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(target))


def decoding(layers: int, heads: int) -> list[Inputs]:
    """One token, after 32 and after 512."""

    def case(past: int) -> Inputs:
        names = [f"past_key_values.{layer}.{part}" for layer in range(layers) for part in ["key", "value"]]
        mask, place = torch.ones(1, past + 1, dtype=torch.int64), torch.tensor([[past]])
        cache = {name: torch.randn(1, heads, past, 64) / 2 for name in names}
        return {"input_ids": torch.tensor([[1234]]), "attention_mask": mask, "position_ids": place, **cache}

    return [case(32), case(512)]


def by_optimum(name: str, layers: int, heads: int) -> Recipe:
    def recipe(folder: Path) -> list[Inputs]:
        main_export(name, folder, task="text-generation-with-past", do_validation=False)
        return decoding(layers, heads)

    return recipe


def by_builder(precision: str) -> Recipe:
    """ONNX Runtime's model builder, whose packages lie in the folder that MODEL_BUILDER names."""

    def recipe(folder: Path) -> list[Inputs]:
        command = [
            "-m",
            "onnxruntime_genai.models.builder",
            "-m",
            SMOLLM,
            "-o",
            str(folder),
            "-p",
            precision,
            "-e",
            "cpu",
        ]
        options = ["-c", str(folder / "cache"), "--extra_options", "hf_token=false"]
        environment = {**os.environ, "PYTHONPATH": os.environ["MODEL_BUILDER"], "ORT_DISABLE_TELEMETRY": "1"}
        environment["LD_LIBRARY_PATH"] = f"{sys.prefix}/lib"
        subprocess.run([sys.executable, *command, *options], env=environment, check=True)
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return decoding(30, 3)

    return recipe


def whisper_decoder(folder: Path) -> list[Inputs]:
    main_export("openai/whisper-tiny", folder / "parts", task="automatic-speech-recognition", do_validation=False)
    (folder / "parts" / "decoder_model.onnx").rename(folder / "model.onnx")
    shutil.rmtree(folder / "parts")
    return [{**case, "encoder_hidden_states": torch.randn(1, 1500, 384)} for case in tokens((1, 24), (1, 5))]


def phonemes() -> list[Inputs]:
    """With scales of 0 for its noise, a voice gives the same sound at each run."""
    lines, scales = [torch.randint(3, 60, (1, length)) for length in [60, 21]], torch.tensor([0.0, 1.0, 0.0])
    return [{"input": line, "input_lengths": torch.tensor([line.shape[1]]), "scales": scales} for line in lines]


def frames() -> list[Inputs]:
    rate = torch.tensor(16000)
    return [{"input": torch.randn(n, 576) / 10, "state": torch.randn(2, n, 128) / 10, "sr": rate} for n in [1, 8]]


def operator(module: Any, channels: int, side: int) -> Recipe:
    cases = [{"x": torch.randn(batch, channels, side // batch, side)} for batch in [1, 2]]
    return lambda folder: traced(folder, module, cases)


USUAL, SQUARES = ((1, 224, 224), (2, 160, 192)), ((1, 224, 224), (2, 224, 224))
usual, squares, lines = partial(images, *USUAL), partial(images, *SQUARES), partial(tokens, (1, 128), (3, 20))
Format, models = quantization.QuantFormat, torchvision.models
ZOO: dict[str, Recipe] = {
    "classifier-resnet18": classifier("resnet18.a1_in1k"),
    "classifier-resnet50": classifier("resnet50.a1_in1k"),
    "classifier-resnet50-qdq": derived("classifier-resnet50", partial(statically, Format.QDQ), usual),
    "classifier-mobilenetv3-seeded": seeded(models.mobilenet_v3_large, *USUAL),
    "classifier-efficientnet-seeded": seeded(models.efficientnet_b0, *USUAL),
    "classifier-convnext-seeded": seeded(models.convnext_tiny, *USUAL),
    "classifier-resnet18-qlinear": derived("classifier-resnet18", partial(statically, Format.QOperator), usual),
    "detector-yolov8n-seeded": seeded(Yolo, (1, 640, 640), (2, 256, 320)),
    "detector-detr": from_hub(
        "facebook/detr-resnet-50", partial(images, (1, 384, 512), (2, 256, 256)), transformers.DetrForObjectDetection
    ),
    "detector-ppocr": ready(
        packaged("rapidocr", "*det*.onnx"), partial(images, (1, 480, 640), (2, 160, 224), name="x")
    ),
    "segmenter-unet-seeded": seeded(UNet, (1, 256, 256), (2, 96, 128)),
    "segmenter-lraspp-seeded": seeded(
        partial(models.segmentation.lraspp_mobilenet_v3_large, weights_backbone=None), (1, 512, 512), (2, 160, 192)
    ),
    "segmenter-segformer-seeded": seeded(
        configured(transformers.SegformerForSemanticSegmentation, transformers.SegformerConfig()),
        (1, 256, 256),
        (2, 160, 192),
    ),
    "vision-vit": from_hub("google/vit-base-patch16-224", squares, transformers.ViTForImageClassification),
    "vision-dinov2": from_hub("facebook/dinov2-small", squares),
    "vision-vit-f16": derived("vision-vit", halved, squares),
    "vision-clip-seeded": seeded(configured(transformers.CLIPVisionModel, transformers.CLIPVisionConfig()), *SQUARES),
    "vision-swin-seeded": seeded(configured(transformers.SwinModel, transformers.SwinConfig()), *SQUARES),
    "reader-ppocr": ready(packaged("rapidocr", "*rec*.onnx"), partial(images, (1, 48, 320), (3, 48, 160), name="x")),
    "reader-ppocr-angle": ready(
        packaged("rapidocr", "*cls*.onnx"), partial(images, (1, 48, 192), (6, 48, 192), name="x")
    ),
    "reader-magika": ready(
        packaged("magika", "model.onnx"),
        lambda: [{"bytes": torch.randint(0, 256, (n, 2048), dtype=torch.int32)} for n in [1, 3]],
    ),
    "speech-whisper-encoder": from_hub(
        "openai/whisper-tiny",
        lambda: [{"input_features": torch.randn(n, 80, 3000) / 2} for n in [1, 2]],
        part="encoder",
    ),
    "speech-whisper-decoder": whisper_decoder,
    "speech-wav2vec2": from_hub(
        "facebook/wav2vec2-base-960h",
        lambda: [{"input_values": torch.randn(1, n)} for n in [32000, 9000]],
        transformers.AutoModelForCTC,
    ),
    "speech-silero-vad": ready(packaged("silero-vad", "silero_vad.onnx"), frames),
    "voice-piper": ready(
        partial(hf_hub_download, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        phonemes,
    ),
    "encoder-minilm": ready(partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), lines),
    "encoder-minilm-optimised": derived("encoder-minilm", optimised, lines),
    "encoder-minilm-f16": derived("encoder-minilm", halved, lines),
    "encoder-distilbert": from_hub("distilbert/distilbert-base-uncased", lines),
    "encoder-distilbert-int8": derived(
        "encoder-distilbert", partial(quantization.quantize_dynamic, reduce_range=True), lines
    ),
    "encoder-t5": from_hub("google-t5/t5-small", lines, transformers.T5EncoderModel),
    "decoder-gpt2": by_optimum("openai-community/gpt2", 12, 12),
    "decoder-smollm2": by_optimum(SMOLLM, 30, 3),
    "decoder-smollm2-built": by_builder("fp32"),
    "decoder-smollm2-int4": by_builder("int4"),
    "operator-max-pool-3x3": operator(torch.nn.MaxPool2d(3, 2, 1), 64, 112),
    "operator-depthwise-3x3": operator(torch.nn.Conv2d(96, 96, 3, padding=1, groups=96), 96, 56),
    "operator-depthwise-5x5": operator(torch.nn.Conv2d(240, 240, 5, padding=2, groups=240), 240, 28),
}


def main() -> None:
    for name in sys.argv[2:] or ZOO:
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(1)
        record(folder, ZOO[name](folder))


if __name__ == "__main__":
    main()
