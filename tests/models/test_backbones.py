import dataclasses
import re

import jax
import numpy as np
import pytest
from PIL import Image

from hpejax.errors import UserError
from hpejax.formats.weights.hub import read_tensors
from hpejax.models import AlexNet, backbones
from hpejax.models.alexnet import local_response_norm

SPEC = backbones.BackboneSpec("alexnet", 1.0, (1,))  # Of another kind than the files, so that they load whole.


def features(weights, images, **changes):
    spec, variables = backbones.load_pretrained(str(weights), dataclasses.replace(SPEC, **changes), images.shape[1:3])
    module = backbones.make_backbone(spec, images.shape[1:3])
    return jax.jit(module.apply, static_argnums=2)(variables, images, False)


@pytest.fixture
def photo(data):
    image = Image.open(data / "images/lsp_dataset/images/im0001.jpg").resize((70, 112))
    return backbones.standardized(np.asarray(image))[None]


def pytorch_resnet(tensors, images, **sizes):
    """Each layer's features from the ResNet of Transformers, as timm's own needs a compiled torchvision."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    peer = transformers.ResNetModel(transformers.ResNetConfig(**sizes)).eval()
    peer.load_state_dict({name: torch.tensor(tensors[timm_name(name)]) for name in peer.state_dict()})
    with torch.no_grad():
        maps = peer(torch.tensor(images).permute(0, 3, 1, 2), output_hidden_states=True).hidden_states[1:]
    return [layer.permute(0, 2, 3, 1) for layer in maps]


def timm_name(name):
    name = re.sub(r"encoder.stages.(\d).layers", lambda match: f"layer{int(match[1]) + 1}", name)
    name = name.replace("shortcut.convolution", "downsample.0").replace("shortcut.normalization", "downsample.1")
    kinds = {"convolution": "conv", "normalization": "bn"}
    name = name.replace("embedder.embedder", "layer.0")
    return re.sub(r"layer\.(\d)\.(\w+)", lambda match: f"{kinds[match[2]]}{int(match[1]) + 1}", name)


def test_the_hubs_resnet_gives_pytorchs_features(photo):
    sizes = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    expected = pytorch_resnet(read_tensors("timm/resnet18.a1_in1k"), photo, **sizes)
    for ours, theirs in zip(features("timm/resnet18.a1_in1k", photo), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4)


def test_the_hubs_vit_gives_the_features_of_transformers(photo):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    peer = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    with torch.no_grad():
        expected = peer(torch.tensor(photo).permute(0, 3, 1, 2)).last_hidden_state[:, 1:]
    (ours,) = features("facebook/dinov2-small", photo)
    np.testing.assert_allclose(ours.reshape(expected.shape), expected, atol=2e-3)


def test_a_folder_with_a_bottleneck_resnet_loads_and_may_be_cut_short(tmp_path, random):
    transformers = pytest.importorskip("transformers")
    sizes = {"embedding_size": 8, "depths": [1, 2, 1], "hidden_sizes": [32, 64, 128]}
    blank = transformers.ResNetModel(transformers.ResNetConfig(**sizes)).state_dict()
    tensors = {timm_name(n): x.numpy() + random.uniform(0, 0.1, x.shape).astype("f") for n, x in blank.items()}
    tensors = {name: np.atleast_1d(tensor) for name, tensor in tensors.items()}
    pytest.importorskip("safetensors.numpy").save_file(tensors, tmp_path / "model.safetensors")
    images = random.normal(size=(1, 32, 32, 3)).astype("f")
    maps = features(tmp_path, images, name="resnet", blocks=(1, 2))
    np.testing.assert_allclose(maps[-1], pytorch_resnet(tensors, images, **sizes)[1], rtol=1e-4, atol=1e-3)


def test_wrong_weights_are_named(tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    safetensors.save_file({"other": np.zeros(2)}, tmp_path / "other.safetensors")
    (tmp_path / "cut.safetensors").write_bytes(b"\x40" + bytes(20))
    messages = {"other.safetensors": "neither", "cut.safetensors": "cannot be read", "none": "no such", "": "no such"}
    for name, message in messages.items():
        with pytest.raises(UserError, match=message):
            backbones.load_pretrained(str(tmp_path / name), SPEC, (28, 28))


def test_alexnet_has_the_published_layers():
    maps, variables = jax.eval_shape(
        lambda: AlexNet().init_with_output(jax.random.key(0), np.zeros((1, 220, 220, 3)), False)
    )
    assert maps[0].shape == (1, 6, 6, 256)
    kernels = [layer["kernel"].shape for layer in variables["params"].values()]
    assert kernels == [(11, 11, 3, 96), (5, 5, 96, 256), (3, 3, 256, 384), (3, 3, 384, 384), (3, 3, 384, 256)]


def test_local_response_norm_is_pytorchs(random):
    torch = pytest.importorskip("torch")
    x = 50 * random.normal(size=(2, 9)).astype("f")
    expected = torch.nn.functional.local_response_norm(torch.tensor(x)[..., None], 5, alpha=5e-4, k=2)[..., 0]
    np.testing.assert_allclose(local_response_norm(x), expected, rtol=1e-5)
