"""How CatBoost reads a categorical column: each level by a 32-bit hash of its text."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import orjson
import pandas as pd

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.errors import InputError
from shapaudit.models.readers.catboost.splits import level_keys, positions
from shapaudit.models.readers.tree_inputs import level_text

_NO_TREES = {
    "features_info": {"categorical_features": [{"feature_index": 0, "flat_feature_index": 0}]},
    "oblivious_trees": [],
    "model_info": {},
}


def export(model: catboost.CatBoost, pool: catboost.Pool | None = None) -> Any:
    """Return the model's JSON form, which CatBoost gives only as a file."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return orjson.loads(path.read_bytes())


def _hash_texts(texts: Iterable[str]) -> dict[str, int]:
    """CatBoost has no public hash function, but any model's export lists those of a pool."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "empty.json")
        path.write_bytes(orjson.dumps(_NO_TREES))
        empty = catboost.CatBoost().load_model(str(path), format="json")
    pool = catboost.Pool(np.array([[t] for t in texts], object), cat_features=[0], thread_count=1)
    listed = export(empty, pool)["features_info"]["cat_features_hash"]
    return {entry["value"]: entry["hash"] for entry in listed}


def level_texts(column: pd.Series) -> tuple[Ints, list[str]]:
    """Return each row's position among the column's levels, and those as CatBoost spells them."""
    codes, levels = pd.factorize(column)
    if codes.min() < 0:
        raise InputError(
            f"Column {column.name!r} is missing in {np.sum(codes < 0):,} of {len(codes):,} rows, "
            "and CatBoost takes no missing levels. Fill them with the label used in training."
        )
    levels = np.asarray(levels, object)
    return codes, [level_text(int(x) if isinstance(x, bool | np.bool_) else x) for x in levels]


@dataclass(frozen=True, eq=False)
class Hashes:
    """Reads a column as the signed hashes of its levels, new ones included."""

    remembered: dict[str, int]

    @classmethod
    def remembering(cls, column: pd.Series) -> "Hashes":
        """Look up the levels of `column` now, so that later frames seldom need the library."""
        return cls(_hash_texts(map(level_text, column.dropna().drop_duplicates().tolist() or [""])))

    def __call__(self, column: pd.Series) -> Floats:
        codes, hashes = self.distinct(column)
        return hashes.astype(np.float64)[codes]

    def distinct(self, column: pd.Series) -> tuple[Ints, Ints]:
        """Return each row's position among the column's levels, and the hash of each level."""
        codes, texts = level_texts(column)
        new = [text for text in texts if text not in self.remembered]
        known = self.remembered | _hash_texts(new) if new else self.remembered
        return codes, np.array([known[text] for text in texts], np.uint32).view(np.int32)


@dataclass(frozen=True, eq=False)
class KnownLevels:
    """Reads a column as positions among the sorted `keys`, with one more code for other levels."""

    hashes: Hashes
    keys: Array

    def __call__(self, column: pd.Series) -> Floats:
        codes, hashes = self.hashes.distinct(column)
        return positions(self.keys, level_keys(hashes)).astype(np.float64)[codes]
