"""Puts real models into a folder that `tensord --models` can serve.

    python tests/models/export.py FOLDER minilm resnet18 distilgpt2

minilm is downloaded as it is. The rest are exported here, and need torch and onnxscript, with timm
or transformers. A name may end in `-ts11`, `-ts17` and so on for the TorchScript exporter at that
opset, or in `-dynamo23` and so on for the default exporter at that opset.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

DOWNLOADED = {"minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")}
TRAINED_TEXT = {
    "distilgpt2": ("CausalLM", "distilbert/distilgpt2"),
    "reranker": ("SequenceClassification", "cross-encoder/ms-marco-MiniLM-L6-v2"),
    "sst2": (
        "SequenceClassification",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ),
}
TRAINED_TIMM = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
TRAINED_IMAGES = {"vitbase": "google/vit-base-patch16-224"}

# These have random weights. The text models are also cut down, to SIZES.
TEXT = {
    "distilbert": "DistilBertModel",
    "roberta": "RobertaModel",
    "mpnet": "MPNetModel",
    "deberta": "DebertaV2Model",
    "t5": "T5EncoderModel",
    "gpt2": "GPT2LMHeadModel",
    "llama": "LlamaForCausalLM",
}
SIZES = {"vocab_size": 1000, "hidden_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
IMAGES = {
    "vit": ("vit_tiny_patch16_224", {"depth": 2}),
    "swin": ("swin_tiny_patch4_window7_224", {"depths": (2, 2), "num_heads": (3, 6)}),
    "mobilenet": ("mobilenetv3_small_100", {}),
    "efficientnet": ("efficientnet_b0", {}),
    "convnext": ("convnext_atto", {"ls_init_value": 0.5}),
    "densenet": ("densenet121", {"block_config": (2, 2)}),
}

# A module, its example inputs, and the names of each input's and the output's changing axes.
Source = tuple[Any, tuple[Any, ...], dict[str, dict[int, str]]]


def text_model(name: str) -> Source:
    import torch
    import transformers

    if name in TRAINED_TEXT:
        task, source = TRAINED_TEXT[name]
        model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(source)
    else:
        kind = getattr(transformers, TEXT[name])
        model = kind(kind.config_class(**SIZES))
    model.config.use_cache = False

    class FirstOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]

    mask = torch.ones(2, 9, dtype=torch.int64)
    mask[1, 6:] = 0
    axes = {0: "batch", 1: "sequence"}
    output = {0: "batch"} if "Classification" in type(model).__name__ else axes
    ports = {"input_ids": axes, "attention_mask": axes, "output": output}
    return FirstOutput(), (torch.randint(1000, (2, 9)), mask), ports


def image_model(name: str) -> Source:
    import timm
    import torch

    images = torch.randn(2, 3, 224, 224)
    if name in TRAINED_TIMM:
        model = timm.create_model(TRAINED_TIMM[name], pretrained=True)
    elif name in TRAINED_IMAGES:
        import transformers

        model = transformers.AutoModelForImageClassification.from_pretrained(TRAINED_IMAGES[name])
    else:
        model = timm.create_model(IMAGES[name][0], **IMAGES[name][1])
        # With no statistics in its batch norms, a deep network's output fades to nothing.
        torch.optim.swa_utils.update_bn([images], model)
    return model, (images,), {"images": {0: "batch"}, "output": {0: "batch"}}


def export(name: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    name, _, exporter = name.partition("-")
    if name in DOWNLOADED:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(*DOWNLOADED[name]), path)
        return

    import torch

    torch.manual_seed(0)
    is_text = name in TEXT or name in TRAINED_TEXT
    model, examples, ports = text_model(name) if is_text else image_model(name)
    inputs = list(ports)[:-1]
    how: dict[str, Any] = {"dynamo": True, "dynamic_shapes": [ports[port] for port in inputs]}
    if exporter.startswith("ts"):
        how = {"dynamo": False, "dynamic_axes": ports}
    if opset := exporter.removeprefix("ts").removeprefix("dynamo"):
        how["opset_version"] = int(opset)
    torch.onnx.export(
        model.eval(), examples, str(path), input_names=inputs, output_names=["output"], **how
    )


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        export(wanted, Path(sys.argv[1], wanted, "1", "model.onnx"))
