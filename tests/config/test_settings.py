import pytest

from data_tools.errors import InputError
from tests.support import write
from tfrsdet.config.experiment_files import load_experiment, named_experiments, parse_overrides


@pytest.mark.parametrize("name", named_experiments())
def test_only_the_paper_experiments_use_equation_11(name):
    network = load_experiment(name).network
    assert network.kind == (name.removesuffix("_light") if name.startswith(("scan", "yolov2")) else "rotated")
    if network.kind == "rotated":
        assert (network.objective == "paper") == (not network.share_attention) == name.endswith(("_paper", "_six"))


def test_a_file_changes_its_base_and_overrides_change_both(tmp_path):
    path = write(tmp_path / "mine.yaml", "\ufeffbase: hrsc\r\ntrain:\r\n  rate: 1e-3\r\n  batch: 3\r\n")
    experiment = load_experiment(str(path), parse_overrides(["train.batch=5", "train.splits=[train, val]"]))
    assert (experiment.data.size, experiment.train.rate, experiment.train.batch) == (800, 0.001, 5)
    assert experiment.train.splits == ("train", "val")


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("train:\n  batch: 2\n  stesp: 3", [], r"mine\.yaml:3: unknown setting 'train\.stesp'; choose from .*steps"),
        ("base: dota\ntrian: {}", [], r"mine\.yaml:2: unknown setting 'trian'"),
        ("\ntrain: {batch: 0}", [], r"mine\.yaml:2: train\.batch: .*greater than 0"),
        ("train: [", [], r"mine\.yaml:1: not valid YAML"),
        ("train: {batch: 2}\ntrain: {rate: 1}", [], r"mine\.yaml:2: .*'train' is there twice"),
        ("train: !!python/object/apply:os.getcwd []", [], r"mine\.yaml:1: not valid YAML"),
        ("\ntrain: {seed: 2020-13-45}", [], r"mine\.yaml:2: .*malformed value"),
        ("base: mine.yaml", [], "its own base"),
        ("base: nothing", [], "nothing: no such experiment"),
        ("", ["train.nope=1"], r"--set train\.nope=1: unknown setting"),
        ("", ["data.overlap=600"], "--set data.overlap=600: data: the overlap .* must be less"),
        ("", ["steps=1"], "expected section.key=value"),
    ],
)
def test_mistakes_are_named(tmp_path, text, overrides, message):
    with pytest.raises(InputError, match=message):
        load_experiment(str(write(tmp_path / "mine.yaml", text)), parse_overrides(overrides))
