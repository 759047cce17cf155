"""Puts real models into a folder that `tensord --models` can serve.

    python tests/models/export.py FOLDER minilm resnet18 distilgpt2

minilm is downloaded as it is. The rest are exported here, and need torch, with timm, transformers
or torchvision. A name may end in `-ts11`, `-ts17` and so on for the TorchScript exporter at that
opset, or in `-dynamo`, which is the default.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

DOWNLOADED = {"minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")}
TEXT = {
    "distilgpt2": ("AutoModelForCausalLM", "distilbert/distilgpt2"),
    "distilbert": ("AutoModel", "distilbert/distilbert-base-uncased"),
}
TRAINED = {"resnet18": "resnet18.a1_in1k"}
UNTRAINED = {
    "vit": "vit_tiny_patch16_224",
    "mobilenet": "mobilenetv3_small_100",
    "efficientnet": "efficientnet_b0",
    "convnext": "convnext_atto",
    "swin": "swin_tiny_patch4_window7_224",
}

# A module, its example inputs, and the names of each input's and the output's changing axes.
Source = tuple[Any, tuple[Any, ...], dict[str, dict[int, str]]]


def text_model(name: str) -> Source:
    import torch
    import transformers

    kind, repository = TEXT[name]

    class FirstOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = getattr(transformers, kind).from_pretrained(repository)
            self.model.config.use_cache = False

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]

    mask = torch.ones(2, 9, dtype=torch.int64)
    mask[1, 6:] = 0
    axes = {0: "batch", 1: "sequence"}
    ports = {"input_ids": axes, "attention_mask": axes, "output": axes}
    return FirstOutput(), (torch.randint(1000, (2, 9)), mask), ports


def image_model(name: str) -> Source:
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model(TRAINED.get(name) or UNTRAINED[name], pretrained=name in TRAINED)
    ports = {"images": {0: "batch"}, "output": {0: "batch"}}
    return model, (torch.randn(2, 3, 224, 224),), ports


def export(name: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    name, _, exporter = name.partition("-")
    if name in DOWNLOADED:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(*DOWNLOADED[name]), path)
        return

    import torch

    model, examples, ports = text_model(name) if name in TEXT else image_model(name)
    inputs = list(ports)[:-1]
    how: dict[str, Any] = {"dynamo": True, "dynamic_shapes": [ports[port] for port in inputs]}
    if exporter.startswith("ts"):
        how = {"dynamo": False, "dynamic_axes": ports, "opset_version": int(exporter[2:])}
    torch.onnx.export(
        model.eval(), examples, str(path), input_names=inputs, output_names=["output"], **how
    )


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        export(wanted, Path(sys.argv[1], wanted, "model.onnx"))
