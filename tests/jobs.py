"""One small job of each kind, cut into several tasks and shards: its input, and its config's sections."""

import random

from tests.helpers import numbered_csv

_chance = random.Random(0)
_TABLE = numbered_csv(1500) + "bad,row\n" + numbered_csv(1500, 1500).partition("\n")[2]
_RATINGS = "user,item,rating,ts\n" + "".join(
    f"u{_chance.randrange(90)},i{_chance.randrange(60)},{_chance.random():.3f},{_chance.randrange(500)}\n"
    for _ in range(3000)
)
_CHECKED = {"features": {"*": "infer", "n": "int64"}, "errors": {"max_bad_rows": 1}}


def _interactions(layout):
    roles = {"row": "user", "col": "item", "value": "rating", "time": "ts", "layout": layout}
    duplicates = {} if layout == "sequences" else {"duplicates": "sum"}
    return _RATINGS, {"interactions": roles | duplicates, "output": {"num_shards": 3}}


JOBS = {
    "table": (_TABLE, {**_CHECKED, "output": {"shard_size_mb": 0.03}}),
    "packed": (
        _TABLE,
        {**_CHECKED, "output": {"num_shards": 3, "rows_per_record": 7, "compression": "gzip"}},
    ),
    "preprocessed": (
        _RATINGS,
        {
            "splits": {"fractions": {"train": 0.7, "test": 0.3}, "key": "user"},
            "preprocess": {"columns": {"rating": ["log1p", "z_score"], "item": "vocabulary"}},
            "output": {"shuffle": True, "shard_size_mb": 0.05},
        },
    ),
    "held_out": (
        _RATINGS,
        {
            **_interactions("rows")[1],
            "splits": {"leave_last": {"test": 1}, "history": True},
            "output": {"shuffle": True},
        },
    ),
    **{layout: _interactions(layout) for layout in ("rows", "entries", "sparse_example", "sequences")},
}


def outcome(result):
    """The counts and statistics, which must not depend on how the job ran."""
    return {key: result.manifest.get(key) for key in ("rows", "features", "shape")}
