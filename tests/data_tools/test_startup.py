import os
import sys

import pytest

from data_tools import startup


@pytest.mark.parametrize(
    ("machine", "bfloat16", "users_choice", "asked"),
    [
        ("x86_64", False, None, True),
        ("x86_64", False, "0", False),
        ("x86_64", True, None, False),
        ("arm64", False, None, False),
    ],
)
def test_onednn_is_asked_for_only_where_it_helps(monkeypatch, machine, bfloat16, users_choice, asked):
    monkeypatch.setattr(os, "environ", {"TF_ENABLE_ONEDNN_OPTS": users_choice} if users_choice else {})
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr(startup, "cpu_has_bfloat16", lambda: bfloat16)
    startup.ask_for_onednn()
    assert not startup.asked_for_onednn()  # TensorFlow has been imported, so it is too late.
    monkeypatch.delitem(sys.modules, "tensorflow")
    startup.ask_for_onednn()
    assert startup.asked_for_onednn() == asked
