from pathlib import Path
from urllib.parse import unquote

from data_tools.files.listing import find_images
from data_tools.files.names import escape, unique_names
from tests.support import write


def test_stems_stay_unless_they_clash():
    paths = ["a/a.b__1__0___0.TIF", "a/x.jpg", "b/X.jpg", "c/y.jpg", "c/y.png", "d/baie d'été.png"]
    assert unique_names([Path(path) for path in paths]) == [
        "a.b__1__0___0",
        "a__x",
        "b__X",
        "y_jpg",
        "y_png",
        "baie d'été",
    ]
    assert unique_names([Path("a/x.jpg")], taken=["x"]) == ["a__x"]
    assert len(set(unique_names([Path("p/a/x.jpg"), Path("q/a/x.jpg"), Path("z" * 250 + ".jpg")]))) == 3


def test_class_names_cannot_leave_a_folder():
    for name in ("../../etc", "OXo|--)", "100%2F", "a\\b", "船"):
        assert Path(escape(name)).name == escape(name)
        assert unquote(escape(name)) == name


def test_images_are_found_once_without_hidden_files_or_our_pictures(tmp_path):
    for name in ("a.JPG", "sub/b.tif", "._a.JPG", "__MACOSX/c.png", "a.boxes.jpg", "notes.txt"):
        write(tmp_path / name, "")
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert find_images([tmp_path, tmp_path / "a.JPG"]) == [tmp_path / "a.JPG", tmp_path / "sub" / "b.tif"]
