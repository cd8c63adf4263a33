"""The one gate to clickhouse-connect."""

import contextlib
import logging
import re
import ssl
import uuid
from collections.abc import Generator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import clickhouse_connect
from clickhouse_connect import common
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError

from ..errors import UserError
from .base import Parameters, QueryRefused, Store, StoreUnavailable
from .replication import Replication, quorum_settings, replication_of

DATABASE = "gpuledger"
_SETTINGS = {
    "session_timezone": "UTC",
    "output_format_json_quote_64bit_integers": 0,
    "input_format_skip_unknown_fields": 1,
    "max_partitions_per_insert_block": 0,  # a backfill spans more days than the default allows
    "async_insert": 0,
}
# Each saves CPU. Repeats within a batch are dropped by merges and by FINAL, like any others.
_INSERT_SETTINGS = {"input_format_parallel_parsing": 0, "optimize_on_insert": 0}
_TRANSIENT = {
    "MEMORY_LIMIT_EXCEEDED",
    "NOT_ENOUGH_SPACE",
    "QUERY_WAS_CANCELLED",
    "TABLE_IS_READ_ONLY",
    "TIMEOUT_EXCEEDED",
    "TOO_MANY_PARTS",
    "TOO_MANY_SIMULTANEOUS_QUERIES",
    "KEEPER_EXCEPTION",
    "ABORTED",
    "CANNOT_READ_ALL_DATA",
    "CANNOT_SCHEDULE_TASK",
    "NETWORK_ERROR",
    "SERVER_OVERLOADED",
    "SOCKET_TIMEOUT",
    "UNEXPECTED_END_OF_FILE",
    "TOO_FEW_LIVE_REPLICAS",
    "UNKNOWN_STATUS_OF_INSERT",
}
_CREDENTIALS_CURE = "Check the user in --clickhouse, and GPULEDGER_CLICKHOUSE_PASSWORD or --clickhouse-password-file."
_CURES = {
    "AUTHENTICATION_FAILED": _CREDENTIALS_CURE,
    "REQUIRED_PASSWORD": _CREDENTIALS_CURE,
    "UNKNOWN_DATABASE": "Run `gpuledger migrate` to create it.",
    "UNKNOWN_TABLE": "docs/sql.md lists the views; `gpuledger migrate` creates them.",
    "READONLY": "Queries are read-only here.",
    "ACCESS_DENIED": "Grant that to the ClickHouse user, or use another user.",
}
_OUTAGE_CURE = "Check that it is running, and that the address names its HTTP port."
_OUTAGE_CURES = {
    "CERTIFICATE_VERIFY_FAILED": "Pass its CA with --clickhouse-ca-file, and use a name that the certificate lists.",
    "[SSL": "Check that the port is one for HTTPS, or write http:// in --clickhouse.",
    "TOO_FEW_LIVE_REPLICAS": "Bring the replica back, or drop it: a write needs them all.",
}


class ClickHouse(Store):
    def __init__(self, description: str, database: str, connection: dict[str, Any]) -> None:
        self._description = description
        self._database = database
        self._connection = connection
        self._replication = Replication()
        # A client serves one request at a time, and an embedded one cannot leave read-only mode.
        self._idle_clients: dict[bool, list[Any]] = {True: [], False: []}
        common.set_setting("invalid_setting_action", "drop")  # a read-only user may change no setting
        for name in ("clickhouse_connect", "urllib3"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # what they log is raised too

    @classmethod
    def embedded(cls, folder: Path) -> "ClickHouse":
        return cls(f"the store in {folder}", DATABASE, {"interface": "chdb", "path": str(folder)})

    @classmethod
    def server(cls, url: str, password: str | None = None, ca_file: Path | None = None) -> "ClickHouse":
        """`url` is `http[s]://[USER@]HOST[:PORT][/DATABASE]`."""
        misspelt = UserError("--clickhouse is not an HTTP address", "Write it like http://USER@HOST:8123.")
        try:
            parts = urlsplit(url)
            port = parts.port or (8443 if parts.scheme == "https" else 8123)
        except ValueError:
            raise misspelt from None
        database = parts.path.strip("/") or DATABASE
        if parts.scheme not in ("http", "https") or not parts.hostname or not re.fullmatch(r"\w+", database):
            raise misspelt
        if ca_file:
            _check_ca_file(ca_file, parts.scheme)
        connection = {
            "interface": parts.scheme,
            "host": parts.hostname,
            "port": port,
            "username": unquote(parts.username or "default"),
            "password": password or unquote(parts.password or ""),
            "ca_cert": str(ca_file) if ca_file else None,
            "autogenerate_session_id": False,
            "connect_timeout": 5,
            "query_retries": 0,
        }
        return cls(f"ClickHouse at {parts.hostname}:{port}", database, connection)

    def create_database(self) -> None:
        with self._explained(), contextlib.closing(self._connect(None, {})) as client:
            name = {"name": self._database}
            # Asked first, so that a user who may not create databases can use one made for it.
            if not client.command("EXISTS DATABASE {name:Identifier}", name):
                client.command("CREATE DATABASE IF NOT EXISTS {name:Identifier}", name)

    def prepare_to_write(self) -> None:
        """Create the database if it is missing, and learn whether it has replicas."""
        self.create_database()
        self._replication = replication_of(self)

    def read(self, sql: str, parameters: Parameters, output_format: str) -> bytes:
        settings = {"select_sequential_consistency": 1} if self._replication.shared else {}
        with self._client(read_only=True) as client:
            return client.raw_query(sql, dict(parameters), settings=settings, fmt=output_format)

    def execute(self, sql: str, parameters: Parameters | None = None) -> None:
        settings = self._write_settings()
        with self._client(read_only=False) as client:
            client.command(sql, dict(parameters or {}), settings=settings)

    def insert(self, table: str, json_lines: bytes) -> None:
        # Replicated tables drop an insert that equals an earlier one, but equal marks must each count.
        settings = {"insert_deduplication_token": uuid.uuid4().hex, **_INSERT_SETTINGS, **self._write_settings()}
        with self._client(read_only=False) as client:
            client.raw_insert(table, insert_block=json_lines, fmt="JSONEachRow", settings=settings)

    def close(self) -> None:
        for clients in self._idle_clients.values():
            while clients:
                clients.pop().close()

    def _write_settings(self) -> dict[str, int]:
        if self._replication.shared:
            return {"select_sequential_consistency": 1}
        return quorum_settings(self) if self._replication.replicated else {}

    def _connect(self, database: str | None, settings: dict[str, Any]) -> Any:
        library: Any = clickhouse_connect
        return library.get_client(database=database, settings=settings, **self._connection)

    @contextlib.contextmanager
    def _client(self, *, read_only: bool) -> Generator[Any]:
        idle = self._idle_clients[read_only]
        with self._explained():
            client = None
            with contextlib.suppress(IndexError):
                client = idle.pop()
            if client is None:  # outside the handler, whose error would pass for the root cause of a failure here
                client = self._connect(self._database, _SETTINGS | ({"readonly": 2} if read_only else {}))
            try:
                yield client
            finally:
                idle.append(client)

    @contextlib.contextmanager
    def _explained(self) -> Generator[None]:
        try:
            yield
        except ClickHouseError as error:
            name = getattr(error, "name", None) or ""
            said = re.search(r"DB::Exception: (.*?)(?: \(version |\s*\(for url |$)", str(error), re.DOTALL)
            if not said or name in _TRANSIENT or (isinstance(error, OperationalError) and not name):
                detail = said[1] if said else _root_cause(error)
                cure = next((cure for sign, cure in _OUTAGE_CURES.items() if sign in f"{name} {detail}"), _OUTAGE_CURE)
                raise StoreUnavailable(f"Cannot use {self._description}: {detail}", cure) from error
            detail = "wrong user or password" if _CURES.get(name) == _CREDENTIALS_CURE else said[1][:1000]
            cure = _CURES.get(name, "docs/sql.md describes the views.")
            raise QueryRefused(f"Refused by {self._description}: {detail}", cure, name) from error


def _check_ca_file(ca_file: Path, scheme: str) -> None:
    if scheme != "https":
        raise UserError("--clickhouse-ca-file was given for a server on plain HTTP", "Write https:// in --clickhouse.")
    try:
        ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = f"Cannot load the CA for ClickHouse from {ca_file}: {error.strerror}"
        raise UserError(cause, "Check that --clickhouse-ca-file names a PEM file.") from error


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error).strip()[:300]
