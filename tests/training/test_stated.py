"""What the user states is used or refused."""

import numpy as np
import pytest
from rasterio.transform import from_origin

from data_tools.dataset import Dataset
from data_tools.errors import InputError
from data_tools.parallel import Workers
from data_tools.raster.input_spec import InputSpec
from data_tools.raster.reading import Raster
from data_tools.records.conversion import convert
from data_tools.records.samples import read_manifest
from data_tools.synthetic import write_scenes
from tests.support import UTM, labelled_picture, tiny_experiment, write, write_raster
from tfrsdet.cli.main import main
from tfrsdet.config.experiment_files import load_experiment, parse_overrides
from tfrsdet.inference.scaling import PredictOptions, plan_grids
from tfrsdet.model_file import load_model
from tfrsdet.training.data import TrainingData
from tfrsdet.training.job import TrainingJob


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    write_scenes(folder / "scenes", {"train": range(2), "val": range(2, 3)}, 640, 512)
    assert main(["convert", str(folder / "scenes"), "--out", str(folder / "records")]) == 0
    return folder


def prepared(frames, name, *overrides, start=None):
    return TrainingJob(str(name), parse_overrides(overrides), frames / "records", frames / "run", start).prepared()[0]


def test_frames_a_little_larger_than_a_tile_are_one_tile_each(frames):
    manifest = read_manifest(frames / "records")
    assert sum(shard.samples for shard in manifest.shards) == 3


def test_an_ablation_cannot_start_from_a_network_that_would_replace_its_rows(frames, command):
    words = [frames / "scenes", "--data", frames / "records", "--out", frames / "ablation", "--from", "ships"]
    outcome = command("ablate", "dota_paper", *words)
    assert (outcome.status, "network.fusion" in outcome.err, (frames / "ablation").exists()) == (1, True, False)


@pytest.mark.parametrize(("study", "setting"), [("ablate", "network.attention=se"), ("ensemble", "train.accumulate=3")])
def test_a_study_refuses_a_setting_that_it_varies_itself(frames, command, study, setting):
    outcome = command(study, "demo", frames / "scenes", "--data", frames / "records", "--out", frames, "--set", setting)
    assert f"--set {setting.partition('=')[0]}: would have no effect" in outcome.err


def test_a_model_of_another_backbone_replaces_only_a_network_that_the_user_left_alone(frames, tmp_path):
    theirs = load_model("ships").info.network
    assert prepared(frames, "dota", "train.batch=3", start="ships").network == theirs
    assert prepared(frames, "dota", f"network.width={theirs.width}", start="ships").network == theirs
    assert prepared(frames, "demo", "network.attention=se", start="ships").network.attention == "se"
    mine = write(tmp_path / "mine.yaml", "base: dota\nnetwork: {attention: se}")
    for name, overrides in (("dota", ["network.attention=se"]), (mine, [])):
        with pytest.raises(InputError, match=r"network\.attention would have no effect"):
            prepared(frames, name, *overrides, start="ships")
    with pytest.raises(InputError, match=r"train\.pretrained and --from"):
        prepared(frames, "demo", "train.pretrained=file.safetensors", start="ships")


@pytest.mark.parametrize(
    "setting", ["data.size=320", "data.scales=[3]", "data.mode=resize", "data.turn=15", "network.headings=true"]
)
def test_training_refuses_what_it_cannot_apply(frames, setting):
    assert prepared(frames, "auto", "data.mode=tile", "data.classes=[ship]").data.classes == ("ship",)
    with pytest.raises(InputError, match=f"--set {setting.partition('=')[0]}: "):
        prepared(frames, "auto", setting)


def test_an_automatic_choice_never_replaces_a_stated_tile_or_scale(tmp_path):
    assert load_experiment("auto").data.adapt
    assert not load_experiment(str(write(tmp_path / "mine.yaml", "base: auto\ndata: {size: 512}"))).data.adapt
    assert load_experiment("auto", {"data.size": 512, "data.adapt": True}).data.adapt
    assert load_experiment("scan", {"data.scales": [0.5]}).data.fit is None
    with pytest.raises(InputError, match=r"data\.scales needs data\.mode: tile"):
        load_experiment("hrsc", {"data.scales": [2]})


@pytest.mark.parametrize(("mode", "scale"), [("tile", 1.0), ("tile", 0.5), ("resize", 1.0)])
def test_scenes_of_mixed_resolutions_are_searched_at_the_scale_that_they_were_trained_at(tmp_path, mode, scale):
    def scene_at(metres, side=200):
        pixels = np.random.default_rng(side).integers(0, 256, (side, side, 3), np.uint8)
        transform = from_origin(500_000, 5_700_000, metres, metres)
        return write_raster(tmp_path / f"{metres}.tif", pixels, crs=UTM["crs"], transform=transform)

    def searched_side(image):
        with Raster(image) as raster:
            grids = plan_grids(raster, info, PredictOptions())
        return grids and grids[0].size[0]

    images = [scene_at(0.12), scene_at(0.19, 300), scene_at(0.27, 240)]
    source = Dataset("", [labelled_picture(image, [[50, 50, 30, 10, 0]]) for image in images], ("a",))
    manifest = convert(source, tmp_path / "records", InputSpec(mode=mode, size=128, overlap=32), [scale], Workers())
    experiment = tiny_experiment("data.size=128")
    info = TrainingData(tmp_path / "records", manifest, experiment).describe(experiment)
    expected = [200 * scale, 300 * scale, 240 * scale] if mode == "tile" else [None] * 3
    assert list(map(searched_side, images)) == expected
    if mode == "tile":  # Beyond the range, a scene is brought to its nearer end.
        assert [searched_side(scene_at(metres)) for metres in (0.06, 0.54)] == [100 * scale, 400 * scale]
