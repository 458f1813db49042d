import json

import numpy as np
import pytest

from data_tools.errors import InputError
from data_tools.raster.input_spec import InputSpec
from tests.support import NO_WEIGHTS, tiny_experiment, write
from tfrsdet.model_file import Model, ModelInfo, load_model, shipped_models, write_arrays
from tfrsdet.models.building import network_of, new_network, transfer


def random_model(classes, *overrides):
    settings = tiny_experiment(*overrides).network
    info = ModelInfo(classes=classes, network=settings, framing=InputSpec(mode="tile", size=64, overlap=16))
    random = np.random.default_rng(0)
    weights = new_network(settings, len(classes)).weights
    return Model(info, {weight.path: random.uniform(0.1, 1, weight.shape).astype(np.float32) for weight in weights})


def test_a_model_file_holds_everything(tmp_path):
    model = random_model(("船", "b"))
    model.save(tmp_path / "run" / "model.safetensors")
    assert load_model(tmp_path / "run").digest() == model.digest()
    model.save(tmp_path / "half.safetensors", half=True)
    for weight in network_of(load_model(tmp_path / "half.safetensors")).weights:
        np.testing.assert_allclose(weight.numpy(), model.weights[weight.path], rtol=1e-3)


@pytest.mark.parametrize(("objective", "anchors"), [("aligned", 1), ("paper", 21)])
def test_transfer_matches_classes_by_name(objective, anchors):
    model = random_model(("plane", "storage-tank"), f"network.objective={objective}")
    network = new_network(model.info.network, 3)
    assert transfer(model, network, ("Storage tank", "new", "plane")) == len(network.weights)
    old, new = model.weights[network.class_output.bias.path], network.class_output.bias.numpy()
    np.testing.assert_array_equal(new.reshape(anchors, 3)[:, [2, 0]], old.reshape(anchors, 2))
    assert (new[1::3] < -5).all()


def test_files_that_are_no_models_are_named(tmp_path):
    with pytest.raises(InputError, match="no such model"):
        load_model(tmp_path)
    with pytest.raises(InputError, match="is damaged"):
        load_model(write(tmp_path / "a.safetensors", "text"))
    write_arrays(tmp_path / "b.safetensors", NO_WEIGHTS, '{"version": 99}')
    with pytest.raises(InputError, match="format 99 needs a newer"):
        load_model(tmp_path / "b.safetensors")


@pytest.mark.parametrize("name", shipped_models())
def test_the_shipped_models_are_small_and_whole(name):
    model = load_model(name)
    assert shipped_models()[name].stat().st_size <= 8_000_000
    assert ("ship" in model.info.classes, model.info.steps_to_go) == (True, 0)
    assert model.info.trained_on and {*model.info.headings, *model.info.class_min_scores} <= set(model.info.classes)
    assert len(network_of(model).weights) == len(model.weights)


def test_the_one_resolution_of_a_model_of_format_3_becomes_its_range(tmp_path):
    values = random_model(("a",)).info.model_dump(mode="json", exclude={"predict"}) | {"version": 3, "resolution": 0.4}
    write_arrays(tmp_path / "a.safetensors", NO_WEIGHTS, json.dumps(values))
    assert load_model(tmp_path / "a.safetensors").info.predict.resolutions == (0.4, 0.4)


def test_an_unfinished_model_says_so(tmp_path, command):
    model = random_model(("a",))
    Model(model.info.model_copy(update={"steps_to_go": 7}), model.weights).save(tmp_path / "a.safetensors")
    outcome = command("export", tmp_path / "a.safetensors", "--out", tmp_path / "b.safetensors")
    assert "unfinished, with 7 steps to go" in outcome.err
