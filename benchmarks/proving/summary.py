"""Records as tables: one version's rates, worst first, or two versions side by side."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

KINDS = ("dependence", "nature", "family", "signal", "exposure", "rows", "table")
MEASURES = ("coverage", "false alarms", "power")
_WORLD = ["seed", *KINDS]
_CASE = [*_WORLD, "level", "check", "run", "claim", "measure", "item"]
_ITEM_MARGIN = 0.1


def _marked(records: pd.DataFrame) -> pd.DataFrame:
    undeclared = records["dependence"].str.startswith("undeclared")
    return records.assign(setting=np.where(undeclared, "undeclared", "declared"))


def _mean(values: pd.Series, worlds: pd.Series) -> tuple[float, float]:
    """Return a mean and its simulation error, in which worlds are the independent draws."""
    totals = (values - values.mean()).groupby(worlds).sum()
    count = len(totals)
    spread = np.sqrt((totals**2).sum() * count / (count - 1)) if count > 1 else np.nan
    return values.mean(), spread / max(len(values), 1)


def _rate(cases: pd.DataFrame) -> tuple[float, float, float]:
    """Return a rate, its error, and by how many errors it is worse than promised."""
    if cases.empty:
        return np.nan, np.nan, np.nan
    measure, level = cases["measure"].iloc[0], cases["level"].iloc[0]
    worlds = cases["seed"] if cases["seed"].nunique() > 1 else cases["run"]
    rate, error = _mean(cases["hit"], worlds)
    if measure == "power":
        return rate, error, np.nan
    error = np.fmax(error, np.sqrt(level * (1 - level) / len(cases)))
    return rate, error, (level - rate if measure == "coverage" else rate - 1 + level) / error


def width_over_needed(cases: pd.DataFrame) -> float:
    """Return by what factor all intervals could shrink about their estimates, and still cover."""
    miss = (cases["truth"] - cases["estimate"]).to_numpy()
    reach = np.abs(np.where(miss > 0, cases["upper"], cases["lower"]) - cases["estimate"])
    used = np.abs(miss) / np.maximum(reach, 1e-9)
    return 1 / max(np.nanquantile(used, cases["level"].iloc[0]), 1e-9)


def _worst_kind(cases: pd.DataFrame) -> str:
    """Name the kind of world, of five worlds or more, that is clearly furthest from the promise."""
    found = [
        (*_rate(part), f"{kind}={value}")
        for kind in KINDS
        for value, part in cases.groupby(kind)
        if 5 <= part["seed"].nunique() < cases["seed"].nunique()
    ]
    rate, error, excess, name = max(found, key=lambda row: row[2], default=(0, 0, 0, ""))
    return f"{name} {rate:.0%} ±{100 * error:.0f}" if excess > 3 else ""


def _worst_item(cases: pd.DataFrame) -> str:
    """Name an item of one world that fails over ten points too often, beyond chance."""
    failed = 1 - cases["hit"] if cases["measure"].iloc[0] == "coverage" else cases["hit"]
    items = failed.groupby([cases[key] for key in ("seed", "table", "item")]).agg(["sum", "size"])
    allowed = 1 - cases["level"].iloc[0] + _ITEM_MARGIN
    chance = stats.binom.sf(items["sum"] - 1, items["size"], allowed)
    if chance.min() > 0.01:
        return ""
    (_, table, item), (fails, runs) = items.index[chance.argmin()], items.iloc[chance.argmin()]
    others = np.sum(chance <= 0.01) - 1
    return f"{table}/{item} fails {fails:.0f} of {runs:.0f}" + f" (+{others})" * bool(others)


def summarise(records: pd.DataFrame, by: Sequence[str] = ("setting",)) -> pd.DataFrame:
    """Return a row for each claim, measure and kind of world: broken promises first, power last."""
    records, rows = _marked(records), []
    stopped = records[records["measure"].isin(["refused", "crashed"])]
    scored = records[records["measure"].isin(MEASURES)]
    keys = ["claim", "measure", *by]
    for key, every in scored.groupby(keys):
        row, cases = dict(zip(keys, key, strict=True)), every.dropna(subset="hit")
        same = stopped["check"].isin(every["check"].unique())
        same &= (stopped[list(by)] == [row[kind] for kind in by]).all(axis=1)
        row |= {"worlds": cases["seed"].nunique(), "cases": len(cases)}
        row |= dict(zip(("rate", "error", "excess"), _rate(cases), strict=True))
        row |= {"withheld": len(every) - len(cases), "refused": int(same.sum())}
        if row["measure"] != "power" and len(cases):
            row |= {"worst kind": _worst_kind(cases), "worst item": _worst_item(cases)}
            row["width"] = width_over_needed(cases) if row["measure"] == "coverage" else np.nan
        rows.append(row)
    columns = [*keys, "worlds", "cases", "rate", "error", "excess", "width", "withheld", "refused"]
    table = pd.DataFrame(rows, columns=[*columns, "worst kind", "worst item"])
    return table.sort_values(["excess", "rate"], ascending=[False, True], ignore_index=True)


def endings(records: pd.DataFrame) -> pd.DataFrame:
    """Return each check's runs, refusals, crashes and CPU seconds, with the commonest reason."""
    last = records[~records["measure"].isin(MEASURES)]
    table = pd.crosstab(last["check"], last["measure"])
    table = table.reindex(columns=["ran", "refused", "crashed"], fill_value=0)
    stopped = last[last["measure"] != "ran"]
    reasons = stopped["item"].map(lambda text: text.strip().splitlines()[-1][:90])
    table["seconds"] = last.groupby("check")["seconds"].sum()
    table["reason"] = reasons.groupby(stopped["check"]).agg(lambda texts: texts.mode().iloc[0])
    return table.rename_axis(columns=None).reset_index()


def compare(old: pd.DataFrame, new: pd.DataFrame, by: Sequence[str] = ("setting",)) -> pd.DataFrame:
    """Set two versions side by side on the runs that both made, the clearest loss first.

    Rates take every case of those runs. Widths are paired by item, and `width if held` keeps the
    worlds in which the old intervals covered as promised, within five points.
    """
    runs = [*_WORLD, "level", "check", "run"]
    shared = old[runs].drop_duplicates().merge(new[runs].drop_duplicates())
    if shared.empty:
        raise ValueError("The two records share no run. Use the same set, seed and kinds of world.")
    old, new = (_marked(records.merge(shared)) for records in (old, new))
    both, rows = pd.concat([old.assign(side=0), new.assign(side=1)], ignore_index=True), []
    last = both[~both["measure"].isin(MEASURES)]
    seconds = last.pivot(index=runs, columns="side", values="seconds")
    slower = (seconds[1] / seconds[0]).groupby("check").median()
    refused = last[last["measure"] != "ran"].groupby(["check", "side"]).size()
    keys = ["claim", "measure", *by]
    for key, cases in both[both["measure"].isin(MEASURES)].dropna(subset="hit").groupby(keys):
        row = dict(zip(keys, key, strict=True))
        sides = [cases[cases["side"] == side] for side in (0, 1)]
        row |= {"old": sides[0]["hit"].mean(), "new": sides[1]["hit"].mean()}
        moves = [(s["hit"] - s["hit"].mean()).groupby(s["seed"]).sum() / len(s) for s in sides]
        row["error"] = np.sqrt((moves[1].sub(moves[0], fill_value=0) ** 2).sum())
        gain = (row["new"] - row["old"]) * (-1 if row["measure"] == "false alarms" else 1)
        row["loss"] = -gain / max(row["error"], 1 / len(cases))
        if row["measure"] == "coverage":
            paired = sides[0].merge(sides[1], on=_CASE, suffixes=("", "_new"))
            ratio = (paired["upper_new"] - paired["lower_new"]) / (
                paired["upper"] - paired["lower"]
            )
            held = paired.groupby("seed")["hit"].transform("mean") >= paired["level"] - 0.05
            row |= {"width ratio": ratio.median(), "width if held": ratio[held].median()}
        names = cases["check"].unique()
        counts = (sum(refused.get((name, side), 0) for name in names) for side in (0, 1))
        rows.append(
            row | {"time ratio": slower[names].median(), "refused": "{} > {}".format(*counts)}
        )
    columns = [*keys, "old", "new", "error", "loss", "width ratio", "width if held", "time ratio"]
    table = pd.DataFrame(rows, columns=[*columns, "refused"])
    return table.sort_values("loss", ascending=False, ignore_index=True)


def render(table: pd.DataFrame) -> str:
    """Return a table as aligned text, with rates as percentages."""

    def cell(name: str, value: object) -> str:
        if pd.isna(value):
            return ""
        if name in ("rate", "error", "old", "new"):
            return f"{value:.1%}"
        return f"{value:.2f}" if isinstance(value, float) else str(value)

    columns = [[name, *(cell(name, value) for value in table[name])] for name in table]
    columns = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
