"""`UDASegmentor` and the parts that a method is made of."""

from .backbones import TimmBackbone
from .deeplabv2 import DeepLabV2Head
from .discriminators import OutputDiscriminator, SelfAttentionDiscriminator
from .segmentor import UDASegmentor
from .step import Step, View
from .terms import Term

__all__ = [
    "DeepLabV2Head",
    "OutputDiscriminator",
    "SelfAttentionDiscriminator",
    "Step",
    "Term",
    "TimmBackbone",
    "UDASegmentor",
    "View",
]
