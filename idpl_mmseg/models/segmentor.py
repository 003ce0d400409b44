"""The segmentor that adapts."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder, SegDataPreProcessor
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from ..core import IGNORE
from ..core.jitter import Jitter, restyled
from ..datasets import Batch, Crops
from ..errors import InputError, check_number
from .assembly import blank_images, complete
from .fast_conv import speed_up_convolutions
from .folding import fold_while_training
from .head_losses import heads_of, take_class_weights
from .inference import LARGE_IMAGE, logit_strips, original_size_strips
from .step import Step, View
from .teacher import Teacher
from .terms import Term
from .weights import load_backbone, take_source

IDPL_TERMS: dict[str, dict[str, Any]] = {
    "source": {"type": "SourceLoss"},
    "pseudo": {"type": "PseudoLabelLoss"},
    "subdomain": {
        "type": "SubdomainAdversarialLoss",
        "weight": 0.01,
        "discriminator": {"type": "SelfAttentionDiscriminator"},
    },
}


@MODELS.register_module()
class UDASegmentor(EncoderDecoder):
    """An MMSeg `EncoderDecoder`, under its own keys, and the loss terms that adapt it.

    It predicts as the plain segmentor does. Its state has the plain one's keys, and ours under
    `uda.`.

    Args:
        uda: the loss terms' configs by name. None, or a weight of 0, removes one.
        jitter: the strength of colour jitter on training crops.
        noise: the most Gaussian noise to add to them, in grey levels.
        blur: the widest Gaussian blur to give half of the batches, as σ in pixels.
        restyle: the share of source crops that take the target crops' tones, in the rounds.
        round_jitter: the strength of colour jitter in the rounds, if it is another.
        teacher_decay: that of the averaged teacher, which exists if a term needs it.
        pretrained: the backbone's weights: a file, a URL, a huggingface.co name or "auto".
    """

    def __init__(
        self,
        uda: Mapping[str, Mapping[str, Any] | None] = IDPL_TERMS,
        jitter: float = 0.0,
        noise: float = 0.0,
        blur: float = 0.0,
        restyle: float = 0.0,
        teacher_decay: float = 0.99,
        pretrained: str | None = None,
        round_jitter: float | None = None,
        **segmentor: Any,
    ) -> None:
        segmentor = copy.deepcopy(segmentor)
        weights = take_source(segmentor.get("backbone", {}), pretrained)
        config = complete(segmentor)
        super().__init__(**ConfigDict(copy.deepcopy(config)))
        speed_up_convolutions(self.backbone)
        fold_while_training(self.backbone)
        self.plain_config = {"type": "EncoderDecoder", **config}
        check_number("model.restyle", restyle, 0, 1)
        self.pretrained, self.jitter, self.restyle = weights, Jitter(jitter, noise, blur), restyle
        check_number("model.round_jitter", round_jitter or 0, 0, 1)
        self.round_jitter = Jitter(jitter if round_jitter is None else round_jitter, noise, blur)
        weights_by_head = [take_class_weights(head, self.num_classes) for head in heads_of(self)]
        self.class_weight = weights_by_head[0]

        terms = {name: MODELS.build(dict(term)) for name, term in uda.items() if term}
        probe = self._dry_pass(blank_images(config))
        self.uda = nn.ModuleDict({name: term for name, term in terms.items() if term.weight})
        # The segmentor's own start must not depend on which terms it is given.
        with torch.random.fork_rng(devices=[]):
            for term in self.uda.values():
                term.build(probe)  # type: ignore[operator]
            if any(term.needs_teacher for term in self.uda.values()):
                twin = EncoderDecoder(**ConfigDict(copy.deepcopy(config)))
                self.uda["teacher"] = Teacher(twin, teacher_decay)

    @torch.no_grad()
    def _dry_pass(self, images: Tensor) -> View:
        if not isinstance(self.data_preprocessor, SegDataPreProcessor):
            raise InputError("UDASegmentor needs a SegDataPreProcessor as its data_preprocessor.")
        labels = torch.full_like(images[:, 0], IGNORE, dtype=torch.long)
        self.eval()
        try:
            inputs = self.normalise(images, labels > 0)
            probe = View(self, images, labels, labels > 0, self.extract_feat(inputs))
            _ = probe.logits
        except (RuntimeError, AssertionError, AttributeError, IndexError, TypeError) as error:
            raise InputError(
                f"The segmentor fails on a blank {(*images.shape[1:],)} crop: {error}. Check that "
                "its parts fit together. Set in_channels=None in the neck or head to have it found."
            ) from error
        self.train()
        return probe

    def init_weights(self) -> None:
        if self.pretrained and not self.is_init:
            load_backbone(self.backbone, self.pretrained)
        super().init_weights()

    def terms(self, *phases: str) -> dict[str, Term]:
        """The loss terms that apply in any of these phases."""
        terms = ((name, term) for name, term in self.uda.items() if isinstance(term, Term))
        return {name: term for name, term in terms if set(phases) & set(term.phases)}

    def normalise(self, images: Tensor, valid: Tensor | None = None) -> Tensor:
        """What the data preprocessor does, for a whole batch at once."""
        preprocessor = self.data_preprocessor
        if preprocessor.channel_conversion and images.shape[1] == 3:
            images = images.flip(1)
        # One float copy, changed in place: that of a large image takes half a gigabyte.
        images = images.to(torch.float32, memory_format=torch.channels_last, copy=True)
        if preprocessor._enable_normalize:
            # As whole rows, since a loop over three bands at a time is several times slower.
            mean, std = (
                x.expand(1, -1, 1, images.shape[3]).contiguous(memory_format=torch.channels_last)
                for x in (preprocessor.mean, preprocessor.std)
            )
            images.sub_(mean).div_(std)
        if valid is not None:
            images = images.where(valid[:, None], preprocessor.pad_val)
        return images.contiguous(memory_format=torch.channels_last)

    def look(self, views: Sequence[View], jitter: Jitter) -> None:
        """Jitter the views' crops and extract their features, in one pass where that is safe."""
        inputs = [self.normalise(jitter(view.images), view.valid) for view in views]
        if len(inputs) > 1 and len({x.shape[1:] for x in inputs}) == 1 and self._is_per_sample():
            sizes = [len(x) for x in inputs]
            joint = self.extract_feat(torch.cat(inputs))
            features = [*zip(*(_split(feature, sizes) for feature in joint), strict=True)]
        else:
            features = [self.extract_feat(x) for x in inputs]
        for view, maps in zip(views, features, strict=True):
            view.features = [*maps]

    def view(self, crops: Crops) -> View:
        device = self.data_preprocessor.device
        images, labels, valid = (part.to(device, non_blocking=True) for part in crops)
        return View(self, images.float(), labels.long(), valid)

    def _is_per_sample(self) -> bool:
        """Live batch normalisation would mix the domains' statistics in a shared pass."""
        extractor = [*self.backbone.modules(), *(self.neck.modules() if self.with_neck else ())]
        return not any(
            isinstance(m, nn.modules.batchnorm._BatchNorm) and m.training for m in extractor
        )

    def adaptation_losses(self, batch: Batch, phase: str) -> dict[str, Tensor]:
        """Every term's outputs, as `term.output`. Those whose output starts with `loss` train."""
        views = {domain: self.view(crops) for domain, crops in batch.crops.items()}
        if self.restyle and phase == "round" and len(views) == 2:
            source, target = views["source"], views["target"]
            toned = restyled(source.images, source.valid, target.images, target.valid)
            count = math.ceil(self.restyle * len(toned))
            source.images = torch.cat([toned[:count], source.images[count:]])
        step, terms = Step(self, views, batch.is_split), self.terms(phase)
        wanted = dict.fromkeys(view for term in terms.values() for view in term.views(step))
        self.look([*wanted], self.round_jitter if phase == "round" else self.jitter)
        outputs: dict[str, Tensor] = {}
        for name, term in terms.items():
            result = term(step)
            named = {"loss": result} if isinstance(result, Tensor) else result
            outputs |= {f"{name}.{key}": value for key, value in named.items()}
        return outputs

    def forward(
        self, inputs: Any, data_samples: Any = None, mode: str = "tensor", phase: str = "round"
    ) -> Any:
        """MMSeg's three modes, and "adapt", which takes a `Batch`."""
        if mode == "adapt":
            return self.adaptation_losses(inputs, phase)
        return super().forward(inputs, data_samples, mode)

    def slide_inference(self, inputs: Tensor, batch_img_metas: list[dict[str, Any]]) -> Tensor:
        # MMSeg pads every window's logits to the whole image, which is quadratic in its area.
        return torch.cat([*logit_strips(self, inputs)], dim=2)

    def predict(self, inputs: Tensor, data_samples: list[SegDataSample] | None = None) -> Any:
        """As MMSeg's, except that an image of over 8 megapixels gets no `seg_logits`."""
        if not data_samples or not all(map(_is_large, data_samples)):
            return super().predict(inputs, data_samples)
        for image, sample in zip(inputs, data_samples, strict=True):
            _, right, _, bottom = sample.get("img_padding_size", (0, 0, 0, 0))
            size = image.shape[1] - bottom, image.shape[2] - right
            strips = original_size_strips(self, image[None], size, sample.ori_shape)
            sample.pred_sem_seg = PixelData(data=torch.cat([*map(self.decide, strips)], dim=1))
        return data_samples

    def decide(self, logits: Tensor) -> Tensor:
        """N×H×W uint8 classes from N×C×H×W logits, by MMSeg's rule."""
        if self.out_channels == 1:
            return (logits[:, 0].sigmoid() > self.decode_head.threshold).byte()
        return logits.max(1).indices.byte()


def _split(feature: Any, sizes: list[int]) -> Any:
    if isinstance(feature, Tensor):
        return feature.split(sizes)
    return [*zip(*(_split(part, sizes) for part in feature), strict=True)]


def _is_large(sample: SegDataSample) -> bool:
    height, width = sample.ori_shape[:2]
    # Test-time augmentation, known by its `flip` key, merges whole logits.
    return bool(height * width > LARGE_IMAGE) and "flip" not in sample
