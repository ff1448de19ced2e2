"""CPU-specific kernels, for the operations that XLA runs slowly there.

Each gives the result of a portable operation of `hpejax.models`, which picks it with `platforms.by_platform`. None
depends on the number of devices, and all keep the rows of a sharded batch on their devices. Those with a hand-written
gradient have no forward-mode derivative.
"""

from hpejax.models.cpu.attention import attend
from hpejax.models.cpu.convolution import convolve, max_pool
from hpejax.models.cpu.linear import matmul
from hpejax.models.cpu.normalization import normalize_batch

__all__ = ["attend", "convolve", "matmul", "max_pool", "normalize_batch"]
