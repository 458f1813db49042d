"""The commands around a model: the report, figures, the stress test, anchors, the ablation and the ensemble."""

import io
import json
import os
from contextlib import redirect_stdout

import cv2
import numpy as np
import pytest
import tensorflow as tf

import tfrsdet
from data_tools.gpus import visible_gpus
from data_tools.parallel import Workers
from data_tools.synthetic import draw_scene, write_scenes
from tests.support import write
from tfrsdet.cli.main import main
from tfrsdet.config.experiment_files import load_experiment
from tfrsdet.model_file import load_model
from tfrsdet.studies import ablation


def test_the_report_and_the_warning_about_training_images(demo, tmp_path, command):
    words = ["evaluate", demo / "scenes", "--model", demo / "run", "--report", tmp_path / "report.html"]
    assert "trained on" not in command(*words).err
    assert "<h2>Misses</h2>" in (tmp_path / "report.html").read_text()
    assert "120 of these 120 images look like" in command(*words, "--split", "train").err
    assert "120 of these images look like" in (tmp_path / "report.html").read_text()
    write(tmp_path / "report.html", "mine")
    assert "was changed since tfrsdet wrote it" in command(*words).err


def test_cloud_costs_accuracy(demo, command):
    outcome = command("stress", demo / "scenes", "--model", demo / "run", "--cover", "0,1", "--json")
    clear, cloudy = json.loads(outcome.out)["rows"]
    plain = json.loads(command("evaluate", demo / "scenes", "--model", demo / "run", "--json").out)
    assert clear["map_voc12"] == plain["map_voc12"] > cloudy["map_voc12"] + 0.1


def test_figure_6(demo, tmp_path, command):
    image = next((demo / "large-scenes").rglob("*.png"))
    assert command("features", image, "--model", demo / "run", "--out", tmp_path / "maps.png").status == 0
    assert cv2.imread(tmp_path / "maps.png").shape == (1237, 1500, 3)


@pytest.mark.parametrize("name", ["yolov2", "dota_light"])
def test_anchors_make_an_experiment(demo, tmp_path, command, name):
    out = tmp_path / "mine.yaml"
    figures = json.loads(command("anchors", demo / "scenes", "--exp", name, "--out", out, "--json").out)
    assert [list(anchor) for anchor in load_experiment(str(out)).network.anchors] == figures["anchors"]
    assert (len(figures["anchors"]), figures["mean_iou"] > 0.7, out.with_suffix(".png").exists()) == (5, True, True)
    assert json.loads(command("anchors", demo / "records", "--exp", name, "--json").out)["boxes"] == figures["boxes"]


def test_an_ablation_is_trained_once(demo, tmp_path, command, monkeypatch):
    monkeypatch.setattr(ablation, "rows", lambda _: [ablation.Row("cbam", {"attention": "cbam"}, 0.623)])
    write_scenes(tmp_path / "scenes", {"val": range(1)}, 96, 96)
    words = [
        "ablate",
        "demo",
        tmp_path / "scenes",
        "--data",
        demo / "records",
        "--out",
        tmp_path,
        "--seeds",
        1,
        "--steps",
        2,
    ]
    words += ["--set", "train.batch=2", "train.optimizer=adamw", "network.width=16"]
    assert command(*words).out.splitlines()[1].split() == ["cbam", "0.0", "0.0", "0.0", "62.3"]
    assert "already at step 2" in command(*words).err
    network = load_model(tmp_path / "cbam").info.network
    assert (network.fusion, network.attention, network.angle) == ("fpn", "cbam", "regression")


@pytest.fixture(scope="module")
def ensemble(demo, tmp_path_factory):
    """The folder of one whole study, and what the command printed."""
    folder = tmp_path_factory.mktemp("ensemble")
    settings = ["augment.crop=128", "network.width=32", "train.optimizer=adamw", "train.validate_every=0"]
    words = ["ensemble", "yolov2_light", demo / "scenes", "--data", demo / "records", "--out", folder, "--json"]
    options = ["--classes", "ship,plane", "--batches", 8, "--steps", 60, "--from", demo / "run"]
    with redirect_stdout(io.StringIO()) as printed:
        main([str(word) for word in (*words, *options, "--set", *settings)])
    return folder, json.loads(printed.getvalue())


def test_an_ensemble_is_chosen_and_reported_on_different_images(ensemble):
    comparison = ensemble[1]
    assert [line["name"] for line in comparison["lines"]] == ["multi-class, 8", "single-class, 8", "mixed"]
    assert (len(comparison["choosing"]), len({*comparison["choosing"], *comparison["reporting"]})) == (15, 30)
    assert max(comparison["lines"][-1]["ap"].values()) > 0.1


@pytest.mark.slow
def test_a_mixed_model_answers_as_its_members_do(ensemble, tmp_path, command):
    folder, image = ensemble[0], draw_scene(5000, 250, 200)[0]
    mixed = tfrsdet.load(folder, "openvino-float32").predict(image, 0.01)
    alone = tfrsdet.load(folder / "class2-8", "tensorflow").predict(image, 0.01)
    assert (mixed.classes, set(alone.names), set(mixed.boxes[:, 4].round(3)) <= {0, -90}) == (
        ("ship", "plane"),
        {"plane"},
        True,
    )
    np.testing.assert_allclose(mixed.polygons[mixed.labels == 1], alone.polygons, atol=0.05)
    assert command("export", folder, "--out", tmp_path / "saved").status == 0
    loaded = tf.saved_model.load(tmp_path / "saved")
    np.testing.assert_allclose(
        loaded.signatures["serving_default"](images=image[None])["scores"][0], mixed.scores, atol=1e-3
    )


def test_each_process_gets_a_gpu_of_its_own(tmp_path, monkeypatch):
    write(tmp_path / "nvidia-smi", "#!/bin/sh\necho GPU-a; echo GPU-b\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    workers = Workers(2, None, tuple(visible_gpus()))
    # Each job waits for the other's GPU to appear, so one process cannot do both.
    wait = f"cd '{tmp_path}'; touch $CUDA_VISIBLE_DEVICES; "
    wait += "for _ in $(seq 300); do [ -e GPU-a -a -e GPU-b ] && exit; sleep .1; done; false"
    assert [status for _, status in workers.run(os.system, [wait] * 2)] == [0, 0]
