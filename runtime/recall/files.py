"""A model's files: in a folder, or from the Hugging Face hub by way of its cache."""

import os
from pathlib import Path
from typing import Any

import orjson
from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

# In the order of preference.
WEIGHTS = ("onnx/model.onnx", "model.onnx", "model.safetensors")
TOKENIZER, CONFIG = "tokenizer.json", "config.json"
POOLING, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"

# Searches wait meanwhile, and a firewall may never answer.
_PATIENCE_S = 10


class Files:
    def __init__(self, name: str) -> None:
        self.folder = _folder_of(name)
        if (weights := _weights_in(self.folder)) is None:
            raise FileNotFoundError(f"{self.folder} has none of {', '.join(WEIGHTS)}")
        self.weights = weights

    def json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        path = self.folder / name
        return dict(orjson.loads(path.read_bytes())) if path.is_file() else {}


def _weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)


def _folder_of(name: str) -> Path:
    if os.path.isdir(path := os.path.expanduser(name)):
        return Path(path)
    if name.startswith((".", "/", "~")):
        raise FileNotFoundError(f"there is no folder {path}")
    # Once it is here, a start needs no network, and the model stays what it was.
    if isinstance(tokenizer := try_to_load_from_cache(name, TOKENIZER), str):
        folder = Path(tokenizer).parent
        if _weights_in(folder) and (folder / CONFIG).is_file():
            return folder
    offered = {each.rfilename for each in model_info(name, timeout=_PATIENCE_S).siblings or ()}
    weights = [each for each in WEIGHTS if each in offered][:1]
    if not weights or TOKENIZER not in offered:
        raise FileNotFoundError(f"it needs {TOKENIZER}, and one of {', '.join(WEIGHTS)}")
    # A large model has its tensors in a second file.
    others = [CONFIG, POOLING, PROMPTS, *(each + "_data" for each in weights)]
    for each in (*(each for each in others if each in offered), *weights):
        hf_hub_download(name, each)
    return Path(hf_hub_download(name, TOKENIZER)).parent
