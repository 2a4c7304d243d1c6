"""Two published architectures that no package here has without its own trainer: U-Net, and YOLOv8 in its nano size."""

from typing import Any

import torch
from torch import nn


def unit(inputs: int, outputs: int, size: int = 1, stride: int = 1, activation: Any = nn.SiLU) -> Any:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


class UNet(nn.Module):  # type: ignore[misc]
    """Ronneberger, Fischer and Brox (2015), with padding and batch norms, and 32 channels at the top."""

    def __init__(self) -> None:
        super().__init__()

        def twice(inputs: int, outputs: int) -> Any:
            return nn.Sequential(unit(inputs, outputs, 3, 1, nn.ReLU), unit(outputs, outputs, 3, 1, nn.ReLU))

        widths = [32, 64, 128, 256]
        self.down = nn.ModuleList(twice(a, b) for a, b in zip([3, *widths], [*widths, 512], strict=True))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in reversed(widths))
        self.up = nn.ModuleList(twice(2 * width, width) for width in reversed(widths))
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x: Any) -> Any:
        skipped: list[Any] = []
        for stage in self.down:
            skipped.append(stage(nn.functional.max_pool2d(skipped[-1], 2) if skipped else x))
        x = skipped.pop()
        for widen, stage in zip(self.widen, self.up, strict=True):
            x = stage(torch.cat([skipped.pop(), widen(x)], 1))
        return self.head(x)


class CrossStage(nn.Module):  # type: ignore[misc]
    """The block that YOLOv8 calls C2f."""

    def __init__(self, inputs: int, outputs: int, depth: int, is_residual: bool) -> None:
        super().__init__()
        half, self.is_residual = outputs // 2, is_residual
        self.enter, self.leave = unit(inputs, outputs), unit((2 + depth) * half, outputs)
        self.steps = nn.ModuleList(nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth))

    def forward(self, x: Any) -> Any:
        parts = list(self.enter(x).chunk(2, 1))
        for step in self.steps:
            parts.append(parts[-1] + step(parts[-1]) if self.is_residual else step(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Yolo(nn.Module):  # type: ignore[misc]
    """For each anchor, the distances to the sides of its box and the scores of 80 classes."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(unit(width // 2, width, 3, 2), CrossStage(width, width, depth, True))
            for width, depth in [(32, 1), (64, 2), (128, 2), (256, 1)]
        )
        self.narrow, self.pooled = unit(256, 128), unit(512, 256)
        self.neck = nn.ModuleList(
            CrossStage(*pair, 1, False) for pair in [(384, 128), (192, 64), (192, 128), (384, 256)]
        )
        self.down = nn.ModuleList(unit(width, width, 3, 2) for width in [64, 128])
        self.boxes, self.classes = (
            nn.ModuleList(
                nn.Sequential(unit(width, count, 3), unit(count, count, 3), nn.Conv2d(count, count, 1))
                for width in [64, 128, 256]
            )
            for count in [64, 80]
        )

    def forward(self, x: Any) -> Any:
        levels = [self.stem(x)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pools = [self.narrow(levels[4])]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        top = self.pooled(torch.cat(pools, 1))
        middle = self.neck[0](torch.cat([nn.functional.interpolate(top, scale_factor=2), levels[3]], 1))
        maps = [self.neck[1](torch.cat([nn.functional.interpolate(middle, scale_factor=2), levels[2]], 1))]
        for down, neck, beside in zip(self.down, self.neck[2:], [middle, top], strict=True):
            maps.append(neck(torch.cat([down(maps[-1]), beside], 1)))
        heads = zip(maps, self.boxes, self.classes, strict=True)
        found = torch.cat([torch.cat([box(x), kind(x)], 1).flatten(2) for x, box, kind in heads], 2)
        bins, scores = found.split([64, 80], 1)
        shares = bins.reshape(x.shape[0], 4, 16, -1).transpose(1, 2).softmax(1)
        sides = nn.functional.conv2d(shares, torch.arange(16.0).reshape(1, 16, 1, 1))[:, 0]
        return torch.cat([sides, scores.sigmoid()], 1)
