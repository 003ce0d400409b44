"""`UDASegmentor` and the parts that a method is made of."""

from .adversarial import DomainAdversarialLoss, SubdomainAdversarialLoss
from .backbones import TimmBackbone
from .consistency import ConsistencyLoss
from .deeplabv2 import DeepLabV2Head
from .discriminators import OutputDiscriminator, SelfAttentionDiscriminator
from .segmentor import UDASegmentor
from .step import Step, View
from .terms import Term

__all__ = [
    "ConsistencyLoss",
    "DeepLabV2Head",
    "DomainAdversarialLoss",
    "OutputDiscriminator",
    "SelfAttentionDiscriminator",
    "Step",
    "SubdomainAdversarialLoss",
    "Term",
    "TimmBackbone",
    "UDASegmentor",
    "View",
]
