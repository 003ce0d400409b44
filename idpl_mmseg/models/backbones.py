"""Any timm model as a backbone."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..core.resampling import resize
from ..errors import InputError


def _for_any_size(model: nn.Module) -> dict[str, bool]:
    """The option that frees a transformer from the image size that it was trained at."""
    if any(hasattr(module, "dynamic_img_size") for module in model.modules()):
        return {"dynamic_img_size": True}
    is_strict = any(getattr(module, "strict_img_size", False) for module in model.modules())
    return {"strict_img_size": False} if is_strict else {}


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """The feature maps of a timm model, channels first. Weights arrive in `init_weights`.

    Args:
        model_name: a timm name, such as `convnext_tiny.fb_in1k`.
        out_indices: which of its feature maps to give. By default, the last four.
        in_channels: the images' bands. timm adapts the first layer's weights to them.
        norm_eval: freeze the statistics of batch normalisation.
        patch_stride: enlarge a vision transformer's input until a patch covers this many pixels.
        train_from: the name of a layer, such as `blocks.6`. Those before it are frozen.
        kwargs: passed to `timm.create_model`.
    """

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int] | None = None,
        in_channels: int = 3,
        norm_eval: bool = False,
        patch_stride: float | None = None,
        train_from: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.model_name, self.norm_eval, self.patch_stride = model_name, norm_eval, patch_stride
        self.options = {"features_only": True, "in_chans": in_channels, **kwargs}
        try:
            with torch.device("meta"):
                probe = self._create()
            self.options = _for_any_size(probe) | self.options
            self.options["out_indices"] = tuple(
                out_indices or range(len(probe.feature_info.info))[-4:]
            )
            self.model = self._create()
        except (RuntimeError, TypeError) as error:
            raise InputError(
                f"timm cannot give feature maps of {model_name}: {error} "
                "See timm.list_models() for names."
            ) from error
        if train_from:
            self._freeze_before(train_from)

    def _freeze_before(self, layer: str) -> None:
        for name, parameter in self.model.named_parameters():
            if f".{layer}." in f".{name}":
                return
            parameter.requires_grad_(False)
        raise InputError(
            f"train_from is {layer}, but {self.model_name} has no such layer. Print the backbone "
            "for its layers' names."
        )

    def _create(self, **options: Any) -> Any:
        import timm  # noqa: PLC0415  (it takes a second, which other backbones need not pay)

        return timm.create_model(self.model_name, **self.options, **options)

    def load_pretrained(self, weights: str | Path | None) -> None:
        """Load a file or URL, or by default the weights that timm has for this name."""
        source = {"url": weights, "hf_hub_id": None} if "://" in str(weights) else {"file": weights}
        try:
            loaded = self._create(pretrained=True, pretrained_cfg_overlay=weights and source)
        except Exception as error:  # the hub, its HTTP client and the unpickler share no base class
            raise InputError(
                f"Could not load {weights or 'the weights'} for {self.model_name}: {error} "
                "Check the name and the network, or set model.pretrained to a file."
            ) from error
        self.model.load_state_dict(loaded.state_dict())

    def train(self, mode: bool = True) -> TimmBackbone:
        super().train(mode)
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.eval()
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        if self.options.get("dynamic_img_size"):
            # Resized, since padding to whole patches would shift the maps against the image.
            patch = self.model.feature_info.reduction()[0]
            stride = self.patch_stride or patch
            images = resize(images, [patch * max(1, round(n / stride)) for n in images.shape[2:]])
        features: list[Tensor] = self.model(images)
        if getattr(self.model, "output_fmt", None) == "NHWC":
            return [feature.permute(0, 3, 1, 2) for feature in features]
        return features
