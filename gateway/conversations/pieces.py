"""Stores lists of values so that what two lists have in common is stored once.

A value is a piece, named by a keyed hash of its owner and its bytes. Every 16 pieces of a list make a group, which is a
piece too, and so does every 16 groups. A list that only grows therefore keeps all its earlier pieces and groups, and is
described by a few links. Each piece counts the links to it, and is deleted with the last one.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection
from django.db.models import F, Model
from django.utils.crypto import salted_hmac

from gateway.conversations.models import StoredPiece
from providers.secrets import decrypt, encrypt

GROUP = 16
ROW_BYTES = 250  # about what a row and its index entries take, besides its content
_AT_A_TIME = 2000  # values in one query


class _Draft(NamedTuple):
    key: str
    value: bytes = b""
    links: Sequence[str] = ()


class _Row(NamedTuple):
    digest: str
    key: str
    id_hash: str
    encrypted: str
    links: str
    uses: int
    size: int


class Drafts:
    """Pieces that may or may not be stored yet."""

    def __init__(self, id_hash_of: Callable[[bytes], str]) -> None:
        self._drafts: dict[str, _Draft] = {}
        self._id_hash_of = id_hash_of

    def add(self, key: str, values: Iterable[bytes]) -> list[str]:
        """The links that stand for a list of values."""
        links = [self._name(_Draft(key, value), value, b"value") for value in values]
        loose: list[str] = []
        while grouped := len(links) - len(links) % GROUP:
            groups = [links[at : at + GROUP] for at in range(0, grouped, GROUP)]
            loose = links[grouped:] + loose
            links = [self._name(_Draft(key, links=group), "".join(group).encode(), b"group") for group in groups]
        return links + loose

    def acquire(self, links: Iterable[str], sizes: Counter[str]) -> None:
        """Counts new links, stores the pieces that are missing, and adds their bytes to their keys' `sizes`."""
        wanted = Counter(links)
        while wanted:
            stored = {digest for (digest,) in rows_with("digest", wanted, "digest")}
            _count({digest: wanted[digest] for digest in stored})
            rows = [self._row(digest, uses) for digest, uses in wanted.items() if digest not in stored]
            insert(StoredPiece, rows)
            for row in rows:
                sizes[row.key] += row.size
            wanted = Counter(link for row in rows for link in row.links.split())

    def _name(self, draft: _Draft, content: bytes, kind: bytes) -> str:
        secret = _hash_key(settings.SECRET_KEY, draft.key)
        digest = hashlib.blake2b(content, digest_size=16, key=secret, person=kind).hexdigest()
        self._drafts[digest] = draft
        return digest

    def _row(self, digest: str, uses: int) -> _Row:
        key, value, members = self._drafts[digest]
        encrypted, id_hash, links = encrypt(value) if value else "", self._id_hash_of(value), " ".join(members)
        return _Row(digest, key, id_hash, encrypted, links, uses, len(encrypted) + len(links) + ROW_BYTES)


def release(links: Iterable[str], sizes: Counter[str]) -> None:
    """Drops links, deletes the pieces that no link leads to any more, and takes their bytes off `sizes`."""
    dropped = Counter(links)
    while dropped:
        rows = list(rows_with("digest", dropped, "digest", "uses", "key", "size", "links"))
        _count({digest: -dropped[digest] for digest, uses, *_ in rows if uses > dropped[digest]})
        unused = [row for row in rows if row[1] <= dropped[row[0]]]
        for digests in _batches(row[0] for row in unused):
            StoredPiece.objects.filter(digest__in=digests).delete()
        dropped = Counter()
        for _, _, key, size, members in unused:
            sizes[key] -= size
            dropped.update(members.split())


def read(links: Sequence[str]) -> list[tuple[str, bytes]]:
    """The digest and the value of each entry of a list. Raises KeyError if the list has been deleted meanwhile."""
    values: dict[str, bytes] = {}
    while unread := set(links) - values.keys():
        groups: dict[str, list[str]] = {}
        for digest, encrypted, members in rows_with("digest", unread, "digest", "encrypted", "links"):
            if members:
                groups[digest] = members.split()
            else:
                values[digest] = decrypt(encrypted)
        links = [member for link in links for member in ([link] if link in values else groups[link])]
    return [(link, values[link]) for link in links]


def rows_with(column: str, wanted: Iterable[str], *columns: str) -> Iterator[tuple[Any, ...]]:
    """Some columns of the pieces whose `column` has one of the wanted values."""
    for batch in _batches(wanted):
        yield from StoredPiece.objects.filter(**{f"{column}__in": batch}).values_list(*columns)


def insert(model: type[Model], rows: Sequence[NamedTuple]) -> None:
    """Inserts rows whose fields are named after columns. The ORM would double the CPU that storing a response takes."""
    if rows:
        columns, slots = ", ".join(f'"{name}"' for name in rows[0]._fields), ", ".join(["%s"] * len(rows[0]))
        with connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({slots})", rows)


def _count(changes: dict[str, int]) -> None:
    by_change = defaultdict(list)
    for digest, change in changes.items():
        by_change[change].append(digest)
    for change, digests in by_change.items():
        for batch in _batches(digests):
            StoredPiece.objects.filter(digest__in=batch).update(uses=F("uses") + change)


def _batches(values: Iterable[str]) -> Iterator[list[str]]:
    listed = list(values)
    return (listed[at : at + _AT_A_TIME] for at in range(0, len(listed), _AT_A_TIME))


@lru_cache(maxsize=1024)
def _hash_key(secret_key: str, key: str) -> bytes:
    """The secret for hashing a key's pieces. Without one, a copy of the database could confirm a guessed prompt."""
    return salted_hmac("turnout.stored-piece", key, secret_key, algorithm="sha256").digest()
