"""The one setting that the commands make and the library leaves to its host."""

from hpejax.runtime.allocator import keep_freed_memory

__all__ = ["keep_freed_memory"]
