"""What a server has answered, and how many tokens a job has spent. Processes share it through the cache."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from synth.data.cache_entries import cache_entry

TABLES = """
CREATE TABLE IF NOT EXISTS responses (request TEXT PRIMARY KEY, body TEXT);
CREATE TABLE IF NOT EXISTS spent (job TEXT PRIMARY KEY, tokens INTEGER);
"""


class Ledger:
    """Each change is on the disk when its method returns.

    Args:
        name: Of the cache entry.
        job: Whose tokens are counted.
    """

    def __init__(self, name: str, job: str) -> None:
        folder = cache_entry("responses", name, self)
        folder.mkdir(exist_ok=True)
        self._file, self._job = folder / "ledger.sqlite", job
        with self._transaction() as database:
            database.executescript(TABLES)
            database.execute("INSERT OR IGNORE INTO spent VALUES (?, 0)", [job])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._file, timeout=600)) as database, database:
            yield database

    def response(self, request: str) -> str | None:
        with self._transaction() as database:
            found = database.execute("SELECT body FROM responses WHERE request = ?", [request]).fetchone()
        return found[0] if found else None

    @property
    def spent(self) -> int:
        with self._transaction() as database:
            return int(database.execute("SELECT tokens FROM spent WHERE job = ?", [self._job]).fetchone()[0])

    def reserve(self, tokens: int, budget: int | None) -> bool:
        """Count the tokens as spent, unless that would exceed the budget."""
        change = (
            "UPDATE spent SET tokens = tokens + :n WHERE job = :job AND coalesce(tokens + :n <= :most, 1)"
        )
        with self._transaction() as database:
            return database.execute(change, {"n": tokens, "job": self._job, "most": budget}).rowcount == 1

    def settle(self, refund: int, response: tuple[str, str] | None = None) -> None:
        """Take back reserved tokens that were not used, and keep a request's response."""
        with self._transaction() as database:
            database.execute("UPDATE spent SET tokens = tokens - ? WHERE job = ?", [refund, self._job])
            if response:
                database.execute("INSERT OR REPLACE INTO responses VALUES (?, ?)", response)
