import jax
import pytest


@pytest.fixture(params=["cpu", "gpu"])
def platform(request, monkeypatch):
    """The layers take this platform's operations, on whatever device there is."""
    monkeypatch.setattr(jax, "default_backend", lambda: request.param)
    jax.clear_caches()
    yield request.param
    jax.clear_caches()
