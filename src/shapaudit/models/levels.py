"""The levels that a model knows for a column, and the rows that have another."""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools


class Vocabulary(ABC):
    """The levels that one input had in training."""

    @abstractmethod
    def knows(self, levels: pd.Series) -> Bools:
        """Tell which of these distinct values, none of them missing, the model knows."""

    def unknown(self, column: pd.Series) -> Bools:
        """Mark the rows that are filled in with a level that the model does not know."""
        codes, seen = pd.factorize(column)
        return np.append(~self.knows(pd.Series(seen, name=column.name)), False)[codes]
