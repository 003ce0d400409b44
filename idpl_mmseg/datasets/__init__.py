"""From folders of files to batches of crops."""

from .batches import Batch, Crops, PhaseBatches
from .benchmarks import CityscapesIdsDataset, GTA5Dataset, SynthiaDataset
from .domains import DomainPair
from .folder import FolderDataset
from .transforms import RandomWindow

__all__ = [
    "Batch",
    "CityscapesIdsDataset",
    "Crops",
    "DomainPair",
    "FolderDataset",
    "GTA5Dataset",
    "PhaseBatches",
    "RandomWindow",
    "SynthiaDataset",
]
