"""A container's limits."""

import os

import loky
import pytest

from lineal.execution import resources


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(loky, "cpu_count", lambda: 3)
    assert resources._usable_cores.__wrapped__() == 3


@pytest.mark.parametrize("text", ["536870912\n", "max\n"])
def test_a_limit_on_memory(text, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(text)
    monkeypatch.setattr(resources, "_MEMORY_LIMITS", [tmp_path / "memory.max", tmp_path / "none"])
    found = resources.memory_bytes.__wrapped__()
    assert found == 1 << 29 if text[0].isdigit() else found > 1 << 30
