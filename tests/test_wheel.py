"""The wheel, in an environment that borrows only the dependencies. ``make test-install`` installs those too."""

import sys
import sysconfig
import venv

from tests.installing import build_wheel, run, use


def test_the_wheel_works_outside_the_checkout_and_is_quiet(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    environment = tmp_path / "env"
    venv.create(environment, symlinks=True)
    run(sys.executable, "-m", "pip", "--python", environment, "install", "--no-deps", build_wheel(tmp_path))
    # A folder that is named in this way is searched, but the editable install's hook in it is not run.
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    starts = (
        "Predicting on",
        "Found in",
        "Read ",
        "Most objects",
        "train: ",
        "val: ",
        "The ",
        "Took ",
        "Training on",
        "warning: not",
        "warning: these classes",
    )
    assert [line for line in use(environment, tmp_path).splitlines() if not line.startswith(starts)] == []
