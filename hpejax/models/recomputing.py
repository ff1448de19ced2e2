"""Rematerialisation: the gradient keeps only each block's inputs, and runs the block again."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from flax import linen as nn


class RematBlock(nn.Module):
    """A block whose insides take more memory than its inputs. Where they nest, the outermost counts."""


@contextlib.contextmanager
def recomputing() -> Iterator[None]:
    """Modules that are applied inside rematerialise their blocks. Their variables and results stay the same."""
    inside = False

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: nn.module.InterceptorContext) -> Any:
        nonlocal inside
        if inside or context.method_name != "__call__" or not isinstance(context.module, RematBlock):
            return call(*args, **kwargs)
        inside = True
        try:
            return nn.remat(lambda block: block(*args, **kwargs))(context.module)
        finally:
            inside = False

    with nn.intercept_methods(intercept):
        yield
