"""Draw worlds from a seed, run the checks, and print one table with the worst rows first."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from benchmarks.proving import summary, tables
from benchmarks.proving.checks import CHECKS
from benchmarks.proving.runs import prove
from benchmarks.proving.worlds import CHOICES, recipes


def arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.proving", description=__doc__)
    add = parser.add_argument
    add("--set", choices=list(tables.SETS), default="development", help="of tables and seeds")
    add("--seed", type=int, default=0)
    add("--worlds", type=int, default=60, help="how many to draw")
    add("--rounds", type=int, default=1, help="multiplies each check's runs in a world")
    add("--checks", nargs="+", choices=list(CHECKS), default=list(CHECKS))
    add("--table", nargs="+", choices=list(tables.SOURCES))
    for name, choices in CHOICES.items():
        add(f"--{name}", nargs="+", **{"type": int} if name == "rows" else {"choices": choices})
    add("--level", type=float, default=0.95)
    add("--processes", type=int, default=2)
    add("--by", nargs="+", choices=summary.KINDS, default=["setting"], help="a row for each kind")
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--save", type=Path, help="write the records to this Parquet file")
    files.add_argument("--load", type=Path, help="read records in place of running")
    add("--against", type=Path, help="compare with an earlier version's records")
    found = parser.parse_args(words)
    if strays := set(found.table or ()) - set(tables.SETS[found.set]):
        parser.error(f"the {found.set} set has no table {', '.join(sorted(strays))}")
    return found


def save(records: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".part")
    records.to_parquet(draft)
    draft.replace(path)


def run(options: argparse.Namespace) -> pd.DataFrame:
    for name in tables.SETS[options.set]:
        if not tables.available(name):
            print(f"Table {name} is left out: its file is not in SHAPAUDIT_DATA.", file=sys.stderr)
    chosen = {name: getattr(options, name) for name in (*CHOICES, "table")}
    worlds = recipes(options.set, options.seed, options.worlds, **chosen)
    job = partial(prove, checks=options.checks, rounds=options.rounds, level=options.level)
    found = []
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        for records in (pool.map if options.processes > 1 else map)(job, worlds):
            found.append(records)
            if options.save:  # After each world, so that a stopped run keeps what it has.
                save(pd.concat(found, ignore_index=True), options.save)
            if sys.stderr.isatty():
                print(f"{len(found)} of {len(worlds)} worlds", end="\r", file=sys.stderr)
    return pd.concat(found, ignore_index=True)


def main(words: list[str] | None = None) -> int:
    """Return 1 if a check crashed. A broken promise is a finding, and returns 0."""
    options = arguments(words)
    earlier = options.against and pd.read_parquet(options.against)
    records = pd.read_parquet(options.load) if options.load else run(options)
    for name in (*CHOICES, "table"):
        records = records[records[name].isin(getattr(options, name) or records[name])]
    records = records[records["check"].isin(options.checks)]
    if earlier is None:
        table = summary.summarise(records, options.by)
    else:
        table = summary.compare(earlier, records, options.by)
    print(summary.render(table), summary.render(summary.endings(records)), sep="\n\n")
    return int((records["measure"] == "crashed").any())


if __name__ == "__main__":
    sys.exit(main())
