"""GPUs, shown on a CPU: a script stands in for nvidia-smi, and mocks for TensorFlow's view of the cards."""

import os
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import tensorflow as tf

import tfrsdet
from data_tools import gpus
from tests.support import OUT_OF_MEMORY, write, write_picture
from tfrsdet.devices import start_gpu
from tfrsdet.inference.runtimes.selection import choose_runtime
from tfrsdet.layers.blocks import Conv

PIXELS = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


@pytest.fixture
def two_cards(tmp_path, monkeypatch):
    write(tmp_path / "bin" / "nvidia-smi", "#!/bin/sh\necho GPU-a1; echo GPU-b2\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


@pytest.fixture
def tensorflow_sees(monkeypatch):
    def sees(capability):
        details = {"device_name": "Card", "compute_capability": capability}
        monkeypatch.setattr(gpus, "_has_cudnn", lambda: True)
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["card"] * bool(capability))
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda card: details)

    start_gpu.cache_clear()
    yield sees
    start_gpu.cache_clear()


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        *((text, []) for text in ("", "-1", "none", "NoDevFiles", "2", "GPU-c")),
        ("1, 0", ["1", "0"]),
        ("1,-1,0", ["1"]),
        ("GPU-b,7", ["GPU-b"]),
    ],
)
def test_visible_gpus_are_read_as_cuda_reads_them(two_cards, monkeypatch, chosen, expected):
    assert gpus.visible_gpus() == ["GPU-a1", "GPU-b2"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert gpus.visible_gpus() == expected


@pytest.mark.parametrize(("capability", "expected"), [(None, "openvino"), ((5, 2), "openvino"), ((6, 1), "tensorflow")])
def test_only_a_gpu_that_it_can_use_gets_tensorflow(two_cards, tensorflow_sees, caplog, capability, expected):
    tensorflow_sees(capability)
    assert choose_runtime("auto") == expected
    assert ("TensorFlow cannot use it" in caplog.text) == (expected == "openvino")


@pytest.mark.parametrize(("platform", "cudnn", "advice"), [("linux", False, "cuda extra"), ("win32", True, "WSL2")])
def test_tensorflow_is_not_imported_where_it_cannot_have_a_gpu(two_cards, monkeypatch, caplog, platform, cudnn, advice):
    monkeypatch.setattr(gpus, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(gpus, "_has_cudnn", lambda: cudnn)
    monkeypatch.setattr(gpus, "start_tensorflow", None)
    assert (choose_runtime("auto"), advice in caplog.text) == ("openvino", True)


def test_a_clusters_workers_choose_their_own_runtime(two_cards, tensorflow_sees, tmp_path, command, monkeypatch):
    def on_a_machine_without_a_gpu(function, jobs, address):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "none")
        monkeypatch.setattr("tfrsdet.inference.scene_jobs._LATEST", {})
        return enumerate(map(function, jobs))

    tensorflow_sees((8, 0))
    monkeypatch.setattr("data_tools.parallel._on_cluster", on_a_machine_without_a_gpu)
    outcome = command("predict", write_picture(tmp_path / "a.png"), "--scheduler", "mock", "--out", tmp_path / "out")
    assert (outcome.status, "with OpenVINO" in outcome.err) == (0, True)


@pytest.mark.parametrize(
    ("capability", "warning"), [((5, 2), "too old"), ((6, 0), ""), ((9, 0), ""), ((12, 0), "has no kernels")]
)
def test_a_gpu_computes_in_true_float32_and_an_unsupported_one_is_named(tensorflow_sees, caplog, capability, warning):
    tensorflow_sees(capability)
    tf.config.experimental.enable_tensor_float_32_execution(True)
    assert start_gpu() == ("Card", capability)
    assert not tf.config.experimental.tensor_float_32_execution_enabled()
    assert (warning in caplog.text, bool(caplog.text)) == (True, bool(warning))


@pytest.mark.parametrize(("capability", "plain"), [(None, False), ((8, 0), True)])
def test_only_a_cpu_gets_its_own_depthwise_gradients(tensorflow_sees, monkeypatch, capability, plain):
    tensorflow_sees(capability)
    workaround = Mock(side_effect=lambda *given: tf.nn.depthwise_conv2d(*given, "VALID"))
    monkeypatch.setattr("tfrsdet.layers.blocks.depthwise_conv", workaround)
    Conv(None, 5, norm=False)(tf.ones([1, 8, 8, 4]), training=True)
    assert workaround.called != plain


@pytest.mark.parametrize("error", [*OUT_OF_MEMORY, tf.errors.InternalError(None, None, "something else")])
def test_running_out_of_memory_names_the_tile(monkeypatch, error):
    monkeypatch.setattr("tfrsdet.inference.runtimes.tensorflow_runtime._traced", lambda *_: Mock(side_effect=error))
    kind, message = (tfrsdet.InputError, "lower --tile") if error in OUT_OF_MEMORY else (type(error), "something else")
    with pytest.raises(kind, match=message):
        tfrsdet.load("aerial", "tensorflow").predict(PIXELS)
