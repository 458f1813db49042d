"""What was found in labelled scenes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from data_tools.boxes import Ints, upright
from data_tools.dataset import Scene
from data_tools.detections import Detections
from tfrsdet.evaluation.scores import Scores, score


@dataclass(frozen=True)
class Results:
    """The detections of each scene, by its index, and the classes to score.

    Attributes:
        pixels: From the scanning network, the count of pixels by true and by given class; background comes first.
        seen: How many of the scenes look like one that the model was trained on.
        upright: Whether labels and detections were replaced by the upright boxes around them.
    """

    scenes: Sequence[Scene]
    found: Mapping[int, Detections]
    classes: Sequence[str]
    pixels: Ints | None = None
    seen: int = 0
    upright: bool = False

    def scores(self) -> Scores:
        """Average precision."""
        return score(self.scenes, self.found, self.classes)

    def made_upright(self) -> Results:
        """With the upright box around every label and detection, as in DOTA's Task 2."""
        scenes = [replace(scene, polygons=upright(scene.polygons), fronts=None) for scene in self.scenes]
        found = {index: replace(each, polygons=upright(each.polygons)) for index, each in self.found.items()}
        return replace(self, scenes=scenes, found=found, upright=True)
