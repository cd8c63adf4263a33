import contextlib
import os
import uuid

import pytest

from gpuledger.sinks.clickhouse.migrate import migrate
from gpuledger.store.client import ClickHouse
from gpuledger.store.embedded import open_embedded
from rig.console import tell_story


@pytest.fixture(scope="session")
def story(request):
    """A store with `tell_story` in it. Tests only read it."""
    server = os.environ.get("GPULEDGER_TEST_CLICKHOUSE") or request.getfixturevalue("clickhouse_server").url
    name = f"test_{uuid.uuid4().hex[:10]}"
    with contextlib.closing(ClickHouse.server(f"{server.rstrip('/')}/{name}")) as store:
        store.create_database()
        migrate(store)
        tell_story(store)
        yield store
        store.execute("DROP DATABASE {name:Identifier}", {"name": name})


@pytest.fixture
def demo_store(demo_data):
    with open_embedded(demo_data, create=False, serve=False) as store:
        yield store
