"""How CatBoost reads a categorical column: each level by a 32-bit hash of its text."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import orjson
import pandas as pd

from shapaudit.arrays import Array, Bools, Floats, Ints
from shapaudit.errors import InputError
from shapaudit.models.levels import GAP, Vocabulary, level_text
from shapaudit.models.readers.catboost.splits import level_keys, positions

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


def _texts(level: Any) -> list[str]:
    """Return the ways in which training may have written a level. The first is CatBoost's own."""
    if isinstance(level, bool | np.bool_):
        return [str(int(level)), str(level)]
    return [level_text(level), str(float(level))] if isinstance(level, Real) else [str(level)]


def level_texts(column: pd.Series, gap_known: bool = False) -> tuple[Ints, list[list[str]]]:
    """Return each row's position among the column's levels, and the spellings of each."""
    codes, levels = pd.factorize(column)
    spellings = [_texts(level) for level in np.asarray(levels, object)]
    if gap_known:
        return np.where(codes < 0, len(levels), codes), [*spellings, [GAP]]
    if codes.min(initial=0) < 0:
        raise InputError(
            f"Column {column.name!r} is missing in {np.sum(codes < 0):,} of {len(codes):,} rows, "
            "and CatBoost takes no missing levels. Fill them with the label used in training."
        )
    return codes, spellings


@dataclass(frozen=True, eq=False)
class Hashes(Vocabulary):
    """Reads a column as the signed hashes of its levels, new ones included."""

    remembered: dict[str, int]
    keys: Array
    """The sorted keys of the levels that the model's one-column splits know."""
    complete: bool = True

    @classmethod
    def remembering(cls, column: pd.Series, keys: Array, complete: bool) -> "Hashes":
        """Look up the levels of `column` now, so that later frames seldom need the library."""
        texts = [text for level in column.dropna().drop_duplicates() for text in _texts(level)]
        return cls(_hash_texts([*texts, GAP]), keys, complete)

    def __len__(self) -> int:
        return len(self.keys)

    def __call__(self, column: pd.Series) -> Floats:
        codes, _, hashes = self.distinct(column)
        return hashes.astype(np.float64)[codes]

    def positions(self, column: pd.Series) -> Floats:
        """Read a column as positions among the keys, with one more code for other levels."""
        codes, _, hashes = self.distinct(column)
        return positions(self.keys, level_keys(hashes)).astype(np.float64)[codes]

    def knows(self, levels: pd.Series) -> Bools:
        found = self.positions(levels) < len(self.keys)
        # One-hot splits list only the levels that they test, so just a total miss tells anything.
        missed = 0 < len(self.keys) < len(found) and not found.any()
        return found if self.complete or missed else np.ones(len(found), bool)

    def as_trained(self, column: pd.Series) -> Any:
        codes, texts, _ = self.distinct(column)
        return texts[codes]

    def distinct(self, column: pd.Series) -> tuple[Ints, Array, Ints]:
        """Return each row's position among the column's levels, and each level's text and hash."""
        gap = level_keys(np.array([self.remembered[GAP]], np.uint32).view(np.int32))
        codes, spellings = level_texts(column, bool(gap[0] in self.keys))
        new = [text for texts in spellings for text in texts if text not in self.remembered]
        known = self.remembered | _hash_texts(new) if new else self.remembered
        texts = np.array([[each[0], each[-1]] for each in spellings], object).reshape(-1, 2)
        hashes = np.array([known[text] for text in texts.flat], np.uint32).view(np.int32)
        hits = (positions(self.keys, level_keys(hashes)) < len(self.keys)).reshape(-1, 2)
        second = hits[:, 1] & ~hits[:, 0]
        chosen = 2 * np.arange(len(texts)) + second
        return codes, texts.ravel()[chosen], hashes[chosen]
