"""The image backbones, by a config's `backbone` section, and their pretrained weights."""

from hpejax.models.backbones.preprocessing import MEAN_COLOR, standardized
from hpejax.models.backbones.pretrained import from_tensors, load_pretrained
from hpejax.models.backbones.spec import BackboneSpec, is_frozen, make_backbone

__all__ = [
    "MEAN_COLOR",
    "BackboneSpec",
    "from_tensors",
    "is_frozen",
    "load_pretrained",
    "make_backbone",
    "standardized",
]
