"""Starting weights from a file, a URL or a huggingface.co name. A poor match is an error."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmseg.models import ResNet
from torch import Tensor, nn

from ..errors import InputError, some
from ..store.checkpoints import read_checkpoint
from .backbones import TimmBackbone

State = dict[str, Tensor]
ENOUGH = 0.9


def take_source(backbone: dict[str, Any], pretrained: str | None) -> str | None:
    """Remove the weights that a backbone's config names, and return those to load.

    A `pretrained` other than "auto" wins over them.
    """
    named = backbone.pop("pretrained", None)
    init_cfg = backbone.get("init_cfg")
    if isinstance(init_cfg, Mapping) and init_cfg.get("type") == "Pretrained":
        named = backbone.pop("init_cfg")["checkpoint"]
    return (named or pretrained) if pretrained in {None, "auto"} else pretrained


def _locate(source: str) -> str:
    """Download `source` if it is a huggingface.co name. Paths and URLs stay as they are."""
    is_file = source.endswith((".pth", ".pt", ".bin", ".ckpt", ".safetensors"))
    if is_file or Path(source).exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        return source
    from huggingface_hub import hf_hub_download  # noqa: PLC0415  (slow to import, seldom needed)

    try:
        return str(hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # the hub and its HTTP client share no base class
        raise InputError(
            f"Could not get {source} from huggingface.co ({type(error).__name__}). Check the "
            "name and the network, or set model.pretrained to a file."
        ) from error


def read_state(source: str) -> State:
    return state_of(read_checkpoint(_locate(source)))


def state_of(checkpoint: Mapping[str, Any]) -> State:
    state = checkpoint.get("state_dict", checkpoint.get("model", checkpoint))
    return {k.removeprefix("module."): v for k, v in state.items() if isinstance(v, Tensor)}


def adapt_first_layer(weight: Tensor, bands: int) -> Tensor:
    """Spread RGB filters over `bands` inputs, so that a grey image gives the same response."""
    colours = torch.arange(bands) % 3
    if bands < 3:
        return weight.sum(1, keepdim=True).expand(-1, bands, -1, -1) / bands
    return weight[:, colours] / colours.bincount()[colours].view(1, -1, 1, 1)


def _check_match(module: nn.Module, state: State, source: str) -> None:
    own = dict(module.named_parameters())
    missing = [k for k, v in own.items() if k not in state or state[k].ndim != v.ndim]
    missing += [k for k, v in own.items() if v.ndim in {2, 4} and state.get(k, v).shape != v.shape]
    total = sum(parameter.numel() for parameter in own.values())
    share = 1 - sum(own[key].numel() for key in set(missing)) / total
    if share < ENOUGH:
        raise InputError(
            f"{source} fits only {share:.0%} of the backbone's weights; it lacks "
            f"{some(missing, 3)}. Set model.pretrained to weights of this architecture, or to "
            "None for a random start."
        )
    # A deeper network holds every name of a shallower one, but its blocks would not fit together.
    parts, known = {key.partition(".")[0] for key in own}, module.state_dict()
    extra = [key for key in state if key not in known and key.partition(".")[0] in parts]
    if sum(state[key].numel() for key in extra) > (1 - ENOUGH) * total:
        raise InputError(
            f"{source} is from a deeper network than the backbone, which has no "
            f"{some(extra, 3)}. Set model.pretrained to weights of this architecture."
        )


def load_backbone(backbone: Any, source: str) -> None:
    """Load `source`. "auto" stands for the usual weights of a ResNet or a timm model."""
    if isinstance(backbone, TimmBackbone):
        backbone.load_pretrained(None if source == "auto" else _locate(source))
        return
    if source == "auto":
        if type(backbone) is not ResNet or backbone.deep_stem:
            raise InputError(
                f"No usual weights are known for {type(backbone).__name__}. Set model.pretrained "
                "to a file, a URL or a huggingface.co name, or to None for a random start."
            )
        source = f"timm/resnet{backbone.depth}.tv_in1k"
    state = read_state(source)
    if any(key.startswith("backbone.") for key in state):
        state = {
            k.removeprefix("backbone."): v for k, v in state.items() if k.startswith("backbone.")
        }
    convolutions = ((k, v) for k, v in backbone.named_parameters() if v.ndim == 4)
    first, weight = next(convolutions, ("", None))
    if weight is not None and first in state and state[first].shape[1] == 3 != weight.shape[1]:
        state[first] = adapt_first_layer(state[first], weight.shape[1])
    _check_match(backbone, state, source)
    parts = {key.partition(".")[0] for key in backbone.state_dict()}
    # The backbone does the loading: transformers resize their position tables on the way.
    with tempfile.NamedTemporaryFile(suffix=".pth") as file:
        torch.save({k: v for k, v in state.items() if k.partition(".")[0] in parts}, file.name)
        backbone.init_cfg = ConfigDict(type="Pretrained", checkpoint=file.name)
        backbone.init_weights()


def load_segmentor(model: nn.Module, source: str, *, whole: bool) -> None:
    """Start from a plain or adapted segmentor. Unless `whole`, only the backbone has to fit."""
    load_state(model, read_state(source), source, whole=whole)


def load_state(model: nn.Module, state: State, source: object, *, whole: bool) -> None:
    own = model.state_dict()
    fitting = {k: v for k, v in state.items() if k in own and v.shape == own[k].shape}
    needed = ("backbone.", "neck.", "decode_head.") if whole else ("backbone.",)
    lacking = [k for k, _ in model.named_parameters() if k.startswith(needed) and k not in fitting]
    if lacking:
        raise InputError(
            f"{source} does not fit the model: {some(lacking, 3)} missing or of another shape. "
            "Use the model and the classes that it was trained with."
        )
    model.load_state_dict(
        {k: v for k, v in fitting.items() if not k.startswith("uda.")}, strict=False
    )
