"""Moving the LLM replies of format 1 from their SQLite file into the store."""

import sqlite3
from contextlib import closing
from itertools import batched

from elmod_assets.errors import ElmodError
from elmod_assets.llm.cache import FORMAT_1, ReplyCache, cache_path
from elmod_assets.llm.journal import Record
from elmod_assets.store.files import remove
from elmod_assets.store.home import Home

_PACK_RECORDS = 10_000
# Ordered by the id, so that the replies of one shard lie in few packs.
_RECORDS = """
    SELECT doc_id, key, ?, text, tokens_in, tokens_out, failure
    FROM askers JOIN replies USING (key) ORDER BY doc_id, key
"""


def move_replies(home: Home) -> None:
    """The file is deleted last, and a second try writes the same packs again."""
    path, cache = home.path / "store" / "replies.sqlite", ReplyCache(cache_path(home))
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path)) as database:
            rows = database.execute(_RECORDS, [FORMAT_1]) if path.stat().st_size else []
            for pack, batch in enumerate(batched(rows, _PACK_RECORDS, strict=False)):
                cache.write_pack(pack, [Record(*row) for row in batch])
                cache.mark_format_1()
    except sqlite3.DatabaseError as error:
        raise ElmodError(
            f"{path} cannot be read ({error}); restore it from a backup, or delete it to give up its replies."
        ) from None
    if cache.has_format_1():
        cache.complete_index()
    remove(path)
