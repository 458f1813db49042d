"""The memory that XLA plans for an experiment's training step on this machine's device. The step is not run.

python -m benchmarks.step_memory dota
"""

import argparse
import os
import re
import tempfile
from pathlib import Path

CLASSES, OBJECTS = 15, 4096


def planned_bytes(name: str, precision: str, dump: Path) -> int:
    """Of weights, optimizer state, inputs and all temporaries, with room for 4,096 objects an image."""
    os.environ["XLA_FLAGS"] = f"--xla_dump_to={dump} --xla_dump_hlo_module_re=.*step.*"
    import tensorflow as tf

    from tfrsdet.config.experiment_files import load_experiment
    from tfrsdet.models.building import new_network
    from tfrsdet.models.targets import Targets, Truth
    from tfrsdet.training.step import Trainer

    experiment = load_experiment(name)
    train, side = experiment.train, experiment.augment.crop or experiment.data.size
    network = new_network(experiment.network, CLASSES, precision)
    network.backbone.freeze(train.freeze_stages, train.freeze_backbone_norm)
    batch = [train.accumulate, train.batch]
    objects = Targets(
        tf.zeros([*batch, OBJECTS, 5]), tf.zeros([*batch, OBJECTS], tf.int32), tf.zeros([*batch, OBJECTS])
    )
    targets = Truth(objects, tf.ones([*batch, CLASSES], tf.bool))
    step = Trainer(network, train, xla=True).function
    step.experimental_get_compiler_ir(tf.zeros([*batch, side, side, 3], tf.uint8), targets)(stage="optimized_hlo")
    (report,) = dump.glob("*buffer-assignment.txt")
    return sum(int(size) for size in re.findall(r"^allocation \d+: size (\d+)", report.read_text(), re.MULTILINE))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment")
    parser.add_argument("--precision", default="mixed_float16")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        size = planned_bytes(arguments.experiment, arguments.precision, Path(folder))
    print(f"{arguments.experiment}, {arguments.precision}: {size / 2**30:.2f} GiB")
