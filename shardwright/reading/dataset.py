"""An open dataset: its splits, and what they share."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardwright.columns import vocabulary
from shardwright.reading.schema import Schema, infer_schema
from shardwright.reading.split import Split
from shardwright.reading.stream import RecordFile
from shardwright.schemas.errors import ConfigError, StorageError, quote, suggest
from shardwright.schemas.manifest import TRAIN
from shardwright.storage.datasets import Published, check_not_pruned

# Up to this many stored bytes, the schema of other writers' files comes from every record.
_SCAN_ALL_BYTES = 64 * 2**20
_SAMPLED_FILES = 8


class Dataset(Mapping[str, Split]):
    """The splits of one build, by name. It goes on reading that build when a newer one is published."""

    def __init__(
        self, parts: Mapping[str, Sequence[RecordFile]], published: Published | None, scan_all: bool
    ) -> None:
        self._parts, self._published, self._scan_all = parts, published, scan_all
        self._found: Schema | None = None
        self._splits = {
            name: Split(each, published.manifest if published else None, self._schema)
            for name, each in parts.items()
        }

    def __getitem__(self, name: str) -> Split:
        if name not in self._splits:
            raise KeyError(f"there is no split {quote(name)}. {suggest(str(name), self._splits)}")
        return self._splits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __repr__(self) -> str:
        return f"<shardwright.Dataset with the splits {list(self)}>"

    @property
    def manifest(self) -> dict[str, Any] | None:
        """`manifest.json`, or None for files from another writer."""
        return json.loads(self._published.manifest.to_json()) if self._published else None

    def feature_spec(self) -> dict[str, Any]:
        """What `tf.io.parse_example` needs to parse the records."""
        from shardwright.reading.tf_parse import feature_spec

        return feature_spec(self._schema())

    def vocabulary(self, name: str) -> list[Any]:
        """The tokens of "row" or "col" in index order, with None at reserved indices."""
        known = self._vocabularies()
        if name not in known:
            raise ConfigError(
                f"there is no vocabulary {quote(name)}. {suggest(name, known) if known else 'This dataset has none'}"
            )
        try:
            return list(vocabulary.load(known[name]).tokens.to_pylist())
        except StorageError:
            check_not_pruned(known[name])
            raise

    def _vocabularies(self) -> dict[str, str]:
        if not (self._published and (sparse := self._published.manifest.interactions)):
            return {}
        return {name: self._published.locate(path) for name, path in sparse.vocabularies.items()}

    def _schema(self) -> Schema:
        if self._found is None and self._published:
            self._found = Schema.of(self._published.manifest)
        elif self._found is None:
            parts = self._parts[TRAIN]
            sampled = not self._scan_all and sum(part.size for part in parts) > _SCAN_ALL_BYTES
            chosen = parts[:: -(-len(parts) // _SAMPLED_FILES)] if sampled else parts
            blocks = (b for part in chosen for b in itertools.islice(part.blocks(), 1 if sampled else None))
            self._found = infer_schema(blocks, sampled)
        return self._found
