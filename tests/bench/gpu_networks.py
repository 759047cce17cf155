"""Networks with the shapes of MiniLM-L6, ResNet-18 and DistilGPT-2, and random weights."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Inputs = dict[str, Tensor]


@dataclass
class Network:
    source: str
    module: nn.Module
    # Makes random inputs: for batch 1, or for a batch of 2 with padding and another length.
    draw: Callable[[bool], Inputs]
    axes: dict[str, dict[int, str]]


@dataclass
class TextSizes:
    words: int
    width: int
    heads: int
    layers: int
    tokens: int
    causal: bool


def text_sizes(name: str, tiny: bool) -> TextSizes:
    causal = name == "gpt2"
    if tiny:
        return TextSizes(200, 64, 2, 1, 20, causal)
    return TextSizes(*((50257, 768) if causal else (30522, 384)), 12, 6, 128, causal)


class Layer(nn.Module):
    def __init__(self, sizes: TextSizes) -> None:
        super().__init__()
        width, self.heads, self.causal = sizes.width, sizes.heads, sizes.causal
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        gelu = nn.GELU("tanh" if sizes.causal else "none")
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), gelu, nn.Linear(4 * width, width))

    def attend(self, x: Tensor, mask: Tensor) -> Tensor:
        shape = (x.shape[0], x.shape[1], self.heads, -1)
        q, k, v = (part(x).view(shape).transpose(1, 2) for part in (self.q, self.k, self.v))
        y = functional.scaled_dot_product_attention(q, k, v, mask)
        return self.out(y.transpose(1, 2).flatten(2))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        if self.causal:
            x = x + self.attend(self.norms[0](x), mask)
            return x + self.feed(self.norms[1](x))
        x = self.norms[0](x + self.attend(x, mask))
        return self.norms[1](x + self.feed(x))


class PlainTransformer(nn.Module):
    def __init__(self, sizes: TextSizes) -> None:
        super().__init__()
        self.causal = sizes.causal
        self.words = nn.Embedding(sizes.words, sizes.width)
        self.places = nn.Embedding(512, sizes.width)
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(sizes.layers))
        self.norm = nn.LayerNorm(sizes.width)
        self.head = nn.Linear(sizes.width, sizes.words, bias=False) if sizes.causal else None

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        places = torch.arange(input_ids.shape[1], device=input_ids.device)
        x = self.words(input_ids) + self.places(places)
        seen = attention_mask[:, None, None, :] > 0
        if self.causal:
            seen = seen & (places[None, :] <= places[:, None])
        mask = (~seen).to(x.dtype) * -10000
        for layer in self.layers:
            x = layer(x, mask)
        return self.head(self.norm(x)[:, -1]) if self.head else self.norm(x)


class StockTransformer(nn.Module):
    """Gives the encoder's states, or the logits of the next token."""

    def __init__(self, sizes: TextSizes) -> None:
        # It would spend many seconds on importing whichever of these it finds, and it would take
        # kernels.py in this folder for the package of that name.
        for unused in (
            "accelerate",
            "kernels",
            "peft",
            "scipy",
            "sklearn",
            "timm",
            "torchaudio",
            "torchvision",
        ):
            sys.modules.setdefault(unused, None)
        import transformers

        super().__init__()
        common: dict[str, Any] = {
            "vocab_size": sizes.words,
            "hidden_size": sizes.width,
            "num_attention_heads": sizes.heads,
            "num_hidden_layers": sizes.layers,
            "initializer_range": 0.05,
            "use_cache": False,
        }
        self.head = None
        if sizes.causal:
            config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **common)
            self.body = transformers.GPT2Model(config)
            self.head = nn.Linear(sizes.width, sizes.words, bias=False)
        else:
            config = transformers.BertConfig(intermediate_size=4 * sizes.width, **common)
            self.body = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.body(input_ids=input_ids, attention_mask=attention_mask)[0]
        return self.head(states[:, -1]) if self.head else states


def normed_conv(before: int, after: int, window: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(before, after, window, stride, window // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
    return nn.Sequential(conv, nn.BatchNorm2d(after))


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.first = normed_conv(before, after, 3, after // before)
        self.second = normed_conv(after, after, 3, 1)
        self.shortcut = normed_conv(before, after, 1, 2) if after > before else nn.Identity()
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.relu(self.second(self.relu(self.first(x))) + self.shortcut(x))


def resnet(tiny: bool) -> Network:
    widths = [16, 16, 32] if tiny else [64, 64, 64, 128, 128, 256, 256, 512, 512]
    side = 24 if tiny else 224
    module = nn.Sequential(
        normed_conv(3, widths[0], 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *map(Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], 1000),
    )
    axes = {"images": {0: "batch"}, "output": {0: "batch"}}
    return Network(
        "torch", module, lambda two: {"images": torch.randn(1 + two, 3, side, side)}, axes
    )


def transformer(sizes: TextSizes, stock: bool) -> Network:
    def draw(two: bool) -> Inputs:
        ids = torch.randint(sizes.words, (1 + two, sizes.tokens - 7 * two))
        mask = torch.ones_like(ids)
        mask[1:, 3:6] = 0
        return {"input_ids": ids, "attention_mask": mask}

    free = {0: "batch", 1: "sequence"}
    output = {0: "batch"} if sizes.causal else free
    axes = {"input_ids": free, "attention_mask": free, "output": output}
    module = StockTransformer(sizes) if stock else PlainTransformer(sizes)
    return Network("transformers" if stock else "torch", module, draw, axes)


def build(name: str, tiny: bool, stock: bool) -> Network:
    """With stock, a text model comes from the transformers package."""
    torch.manual_seed(0)
    network = resnet(tiny) if name == "resnet18" else transformer(text_sizes(name, tiny), stock)
    network.module.eval().requires_grad_(False)
    # Biases start as zeros and scales as ones, which would hide their loss.
    for parameter in network.module.parameters():
        if parameter.ndim == 1:
            parameter += 0.1 * torch.randn_like(parameter)
    return network


def export(network: Network, path: str, dynamo: bool) -> None:
    example = network.draw(True)
    how: dict[str, Any] = {"dynamic_axes": network.axes, "opset_version": 17}
    if dynamo:
        how = {"dynamic_shapes": [network.axes[name] for name in example], "verbose": False}
    torch.onnx.export(
        network.module,
        tuple(example.values()),
        path,
        input_names=list(example),
        output_names=["output"],
        dynamo=dynamo,
        **how,
    )
