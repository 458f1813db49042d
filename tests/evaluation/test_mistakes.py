from dataclasses import replace

import lxml.html
import numpy as np
import pytest

from data_tools.raster.input_spec import BandSelection
from tests.support import detections, random_boxes, scene_of, write_picture
from tfrsdet.evaluation.mistakes import find_mistakes, pixel_rates
from tfrsdet.evaluation.report import render_report
from tfrsdet.evaluation.results import Results
from tfrsdet.evaluation.scores import curves

HOSTILE = "<script>alert('船')</script>"


def row(x, angle=0):
    return [x, 50, 40, 20, angle]


def results(classes=("a", "b"), image=None):
    """Three of a, of which one is taken for b and one scores too low; one of b; and a difficult one."""
    names = [classes[label] for label in (0, 0, 0, 1, 1)]
    scene = scene_of([row(50, 89), row(150), row(250), row(350), row(450)], [0, 0, 0, 0, 1], names)
    boxes = [row(50, -89), row(150), row(250), row(350, 5), row(450), row(550), row(351, 5)]
    found = detections(boxes, [0.9, 0.8, 0.2, 0.7, 0.9, 0.6, 0.55], [0, 1, 0, 1, 1, 0, 1], classes)
    return Results([replace(scene, image=image)], {0: found}, classes)


def test_mistakes_by_hand():
    mistakes = find_mistakes(results(), 0.5)
    assert mistakes.confusion.tolist() == [[1, 1, 1], [0, 1, 0], [1, 1, 0]]
    np.testing.assert_allclose(mistakes.angle_errors, [2, 5], atol=1e-6)
    np.testing.assert_allclose(list(mistakes.rates().values()), [(2 / 3, 1 / 3, 1 / 2), (1, 1, 1 / (1 + 1 / 3 + 1))])
    assert [(miss.cause, miss.score) for miss in mistakes.misses] == [("another_class", 0.8), ("low_score", 0.2)]
    assert [case.score for case in mistakes.false_alarms] == [0.8, 0.6, 0.55]


def test_each_miss_has_its_cause():
    """The last object's only box is its neighbour's, and a box of another class that merely grazes one is no cause."""
    scene = scene_of([row(50), row(150), row(250), row(350), row(450), row(470)])
    boxes = [row(50), row(170), row(150), row(250), row(375), row(450)]
    found = detections(boxes, [0.9, 0.8, 0.1, 0.2, 0.9, 0.9], [1, 0, 0, 0, 1, 0])
    mistakes = find_mistakes(Results([scene], {0: found}, ("a", "b")), 0.5)
    assert [miss[3:] for miss in mistakes.misses] == [
        ("another_class", 1, 0.9, pytest.approx(1)),
        ("low_overlap", 0, 0.8, pytest.approx(1 / 3)),
        ("low_score", 0, 0.2, pytest.approx(1)),
        ("no_box", -1, 0, 0),
        ("no_box", -1, 0, 0),
    ]
    assert mistakes.causes()["a"] == {"another_class": 1, "low_overlap": 1, "low_score": 1, "no_box": 2}


@pytest.mark.parametrize("seed", range(4))
def test_mistakes_agree_with_the_curves(seed):
    random, truths = np.random.default_rng(seed), random_boxes(seed, 60, extent=80)
    scene = scene_of(truths, random.random(60) < 0.2, list(random.choice(list("ab"), 60)))
    boxes = truths[random.integers(0, 60, 150)] + random.normal(0, 1.5, (150, 5))
    found = {0: detections(boxes, random.random(150), random.integers(0, 3, 150))}
    mistakes = find_mistakes(Results([scene], found, ("a", "b")), 0.4)
    for label, (name, curve) in enumerate(curves([scene], found, ("a", "b")).items()):
        right = curve.right[curve.scores >= 0.4]
        assert (mistakes.confusion[label, label], mistakes.confusion[:, label].sum()) == (right.sum(), len(right))
        objects = (~scene.difficult & (np.array(scene.classes) == name)).sum()
        assert mistakes.confusion[label].sum() == objects == right.sum() + sum(mistakes.causes()[name].values())
    assert len(mistakes.false_alarms) == mistakes.confusion[:, :2].sum() - mistakes.confusion.trace()


def test_the_threshold_of_the_best_f1():
    scores = results().scores()
    # Right, wrong, right, wrong, wrong, right, of four objects: F1 is 2/5, 2/6, 4/7, 4/8, 4/9 and 6/10.
    assert (scores.best_f1, scores.best_threshold) == (pytest.approx(0.6), 0.2)


def test_the_papers_accuracy_follows_from_its_completeness():
    rates = pixel_rates(np.array([[997_600, 2_400], [646, 9_354]]), ("materiel",))
    np.testing.assert_allclose([each["accuracy"] for each in rates.values()], [0.9392, 0.9974], atol=5e-5)


@pytest.fixture
def page(tmp_path):
    shown = results((HOSTILE, "b"), write_picture(tmp_path / "scene.png", 600, 100))
    return render_report(HOSTILE, shown, shown.scores(), find_mistakes(shown, 0.5), BandSelection())


def test_the_report_is_self_contained_and_names_stay_text(page):
    tree = lxml.html.fromstring(page)
    assert not tree.xpath("//script | //link | //a")
    assert (tree.findtext(".//h1"), tree.xpath("//table[1]/tr[1]/th/text()")[0]) == (HOSTILE, HOSTILE)
    assert [source[:15] for source in tree.xpath("//img/@src")] == ["data:image/png;"] * 3 + ["data:image/jpeg"] * 5
    assert [cell.strip() for cell in tree.xpath("//table[@class='causes']/tfoot//td/text()")] == list("421010")
    assert "Taken for b, at 0.80" in page
