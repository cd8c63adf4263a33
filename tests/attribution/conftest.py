import pytest

from rig.node import Node


@pytest.fixture
def node(tmp_path, monkeypatch):
    with Node(tmp_path, monkeypatch) as started:
        yield started
