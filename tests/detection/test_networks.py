"""The detector's networks against the runtimes that their weights were published for."""

import json
import os
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from hpejax.detection import Detector, blazepose, detr
from hpejax.detection.estimator import Picture, View
from hpejax.errors import UserError
from hpejax.formats.weights import hub, wheels
from hpejax.formats.weights.tflite import parse_graph
from hpejax.models.backbones import standardized
from hpejax.models.graph_net import GraphNet
from hpejax.structures import Boxes


@pytest.fixture(scope="module")
def published(data):
    """The finder's file and the landmark model's. Like other downloads, they are fetched only beside real data."""
    return wheels.read_members(*blazepose._WHEEL, blazepose._DIGESTS)


@pytest.fixture
def photo(data):
    return Image.open(data / "images/coco_sample/000000000785.jpg")


@pytest.mark.parametrize("model", ["finder", "full", "other"])
def test_blazepose_gives_the_outputs_of_tflite(model, published, photo):
    if model == "other" and "HPEJAX_TFLITE" not in os.environ:
        pytest.skip("HPEJAX_TFLITE names no further model, such as the heavy one")
    content = Path(os.environ["HPEJAX_TFLITE"]).read_bytes() if model == "other" else published[model == "full"]
    graph, params = parse_graph(content)
    images = np.asarray(photo.crop((160, 0, 585, 425)).resize(graph.input_shape[:2]), np.float32)[None] / 255
    runtime = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(model_content=content)
    runtime.allocate_tensors()
    runtime.set_tensor(graph.input, images)
    runtime.invoke()
    for tensor, found in zip(graph.outputs, jax.jit(GraphNet(graph).apply)({"params": params}, images), strict=True):
        expected = runtime.get_tensor(tensor)
        # In the heavy model, each side is over 1e-4 from the result in float64.
        np.testing.assert_allclose(found, expected, rtol=0, atol=3e-4 * np.abs(expected).max())


def test_a_task_bundle_or_two_files_are_the_same_model(published, tmp_path):
    with zipfile.ZipFile(tmp_path / "pose.TASK", "w") as bundle:
        for name, content in zip(("a.tflite", "b.tflite"), published, strict=True):
            bundle.writestr(name, content)
            (tmp_path / name).write_bytes(content)
    given = (tmp_path / "pose.TASK", f"{tmp_path}/a.tflite,{tmp_path}/b.tflite", None)
    assert len({Detector(weights).estimator.digest for weights in given}) == 1
    (tmp_path / "cut.tflite").write_bytes(published[1][:100_000])
    (tmp_path / "text.tflite").write_text("This is no model.")
    for name, message in (
        ("a", "only finds people"),
        ("cut", "cannot be read"),
        ("text", "no TensorFlow"),
        ("x", "no such"),
    ):
        with pytest.raises(UserError, match=f"{name}.tflite.*{message}"):
            blazepose.load([tmp_path / f"{name}.tflite"])


def test_detr_gives_the_boxes_of_transformers(photo):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    # Its own backbone is timm's, which needs a compiled torchvision. Ours is tested against PyTorch elsewhere.
    stub = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[2048], depths=[1], out_features=["stage1"])
    peer = transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=stub, num_labels=91)).eval()
    tensors = {name: torch.tensor(array) for name, array in hub.read_tensors(detr.NAME, detr._RELEASE).items()}
    renames = {"o_proj": "out_proj", "mlp.fc": "fc"}
    for name, parameter in peer.named_parameters():
        for new, old in renames.items():
            name = name.replace(new, old)
        if "backbone" not in name:
            parameter.data = tensors[name]

    finder = detr.load()
    images = standardized(np.asarray(photo.resize((160, 128))))[None]

    @jax.jit
    def run(variables):
        return finder.module.apply(variables, images, capture_intermediates=lambda module, _: module.name == "backbone")

    (logits, boxes), state = run(finder.variables)
    features = torch.tensor(np.array(state["intermediates"]["backbone"]["__call__"][0][-1])).permute(0, 3, 1, 2)
    peer.model.backbone.forward = lambda *_: [(features, torch.ones(1, *features.shape[2:], dtype=torch.bool))]
    with torch.no_grad():
        expected = peer(torch.tensor(images).permute(0, 3, 1, 2))
    np.testing.assert_allclose(logits, expected.logits, atol=2e-3)
    np.testing.assert_allclose(boxes, expected.pred_boxes, atol=2e-4)


@pytest.mark.parametrize(("simple", "experts"), [(True, 1), (False, 3)])
def test_vitpose_on_random_weights_gives_the_keypoints_of_transformers(simple, experts, tmp_path, random):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "part_features": 16}
    backbone = transformers.VitPoseBackboneConfig(**sizes, num_experts=experts, out_indices=[2])
    config = transformers.VitPoseConfig(backbone_config=backbone, use_simple_decoder=simple, num_labels=17)
    peer = transformers.VitPoseForPoseEstimation(config).eval()
    for name, tensor in peer.state_dict().items():
        if tensor.is_floating_point():
            tensor += (0.1 if tensor.ndim < 2 else 0.02) * torch.randn_like(tensor) * ("running_var" not in name)
    peer.save_pretrained(tmp_path)
    assert "head.conv.weight" in load_file(tmp_path / hub.WEIGHTS)

    image = np.asarray(Image.fromarray(random.integers(0, 255, (12, 16, 3), np.uint8)).resize((320, 240)))
    box = np.array([-10.0, 30.0, 200.0, 150.0])  # It leaves the image, and is wider than a crop.
    processor = transformers.VitPoseImageProcessorPil()
    pixels = processor(image, boxes=[[box.tolist()]], return_tensors="pt")["pixel_values"]
    estimator = Detector(tmp_path).estimator
    view = View(Picture.of(image, padded=True), estimator.regions_of(Boxes.from_corner_size(box))[0])
    crop = standardized(np.asarray(estimator.crop(view)))
    np.testing.assert_allclose(crop, pixels[0].permute(1, 2, 0), atol=0.011)  # It rounds to 8 bits.

    with torch.no_grad():
        outputs = peer(torch.tensor(crop).permute(2, 0, 1)[None], dataset_index=torch.tensor([0]))
    heatmaps = jax.jit(estimator.module.apply)(estimator.variables, crop[None])
    np.testing.assert_allclose(heatmaps, outputs.heatmaps.permute(0, 2, 3, 1), atol=1e-4)
    ((expected,),) = processor.post_process_pose_estimation(outputs, boxes=[[box.tolist()]])
    keypoints = estimator([view])[0].keypoints
    has_peak = expected["scores"].numpy() > 0
    assert has_peak.sum() > 10
    np.testing.assert_allclose(keypoints[has_peak, :2], expected["keypoints"][has_peak], atol=0.1)
    np.testing.assert_allclose(keypoints[:, 2], expected["scores"].clip(0, 1), atol=1e-4)

    (tmp_path / "config.json").write_text(json.dumps({"model_type": "dinov2"}))
    with pytest.raises(UserError, match="no ViTPose model"):
        Detector(tmp_path).estimator  # noqa: B018
