"""Players: the features, or groups of them, among which a prediction is shared out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shapaudit.arrays import Ints
from shapaudit.data.frames import as_name, as_names, require_columns
from shapaudit.errors import InputError

FeatureGroups = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Players:
    """Names of the players, and the player that owns each input."""

    names: tuple[str, ...]
    owner: Ints

    def __len__(self) -> int:
        return len(self.names)

    def members(self, player: int) -> Ints:
        """Return the positions of the inputs that `player` owns."""
        return np.flatnonzero(self.owner == player)


def as_players(features: Sequence[str], feature_groups: FeatureGroups | None = None) -> Players:
    """Make each group one player, in its first member's place. Other features play alone."""
    group_of: dict[str, str] = {}
    for group, members in (feature_groups or {}).items():
        members = as_names(as_name(members, features))
        require_columns(features, members, f"In feature group {group!r},")
        if not members or (group in features and group not in members):
            raise InputError(
                f"Feature group {group!r} is empty or has another feature's name. "
                "Give it members and a name of its own."
            )
        for member in members:
            if group_of.setdefault(member, group) != group:
                raise InputError(
                    f"Feature {member!r} is in groups {group_of[member]!r} and {group!r}. "
                    "Keep it in one."
                )
    places: dict[str, int] = {}
    owner = [places.setdefault(group_of.get(name, name), len(places)) for name in features]
    return Players(tuple(places), np.array(owner, dtype=np.int64))
