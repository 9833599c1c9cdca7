"""The `shapaudit` command. It reads options, calls the library and prints what came back.

The numerical libraries are imported inside the commands, so that help and refusals come at once.
"""

import csv
import io
import os
import re
import shlex
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import typer

import shapaudit as sa
from shapaudit.config import read_config
from shapaudit.errors import InputError
from shapaudit.io.output import check_destination

if TYPE_CHECKING:
    from shapaudit.auditing.result import Audit

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_FORMATS = (".html", ".xlsx", ".json")
_COLUMNS, _MODELS, _ANALYSIS, _FILE = "Columns", "Models", "Analysis", "Reading the data file"
_DECLARED = "What the model does not record (applies to both versions)"
_READ_OPTIONS = (
    *("sheet", "encoding", "separator", "decimal", "day_first"),
    *("header_row", "skip_footer", "missing", "text"),
)
_PATHS = ("data", "out", "model", "compare_model", "graph")
# The library's messages name its options, as in `day_first`. Most flags are the same words.
_FLAGS = {"features": "--feature", "base_levels": "--base-level", "n_jobs": "--jobs"}
_FLAGS |= {"treatments": "--treatment", "feature_groups": "--feature-group"}


class World(StrEnum):
    motor = "motor"
    retention = "retention"


def _option(panel: str | None, metavar: str | None, about: str, *flags: str, **more: Any) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=about, rich_help_panel=panel, show_default=False, **more
    )


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"shapaudit {sa.__version__}")
        raise typer.Exit


def _use_config(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's settings the defaults, so that the command line overrides them."""
    if path is not None:
        options = get_type_hints(report)
        del options["context"], options["config"], options["return"]
        with _plain_failure():
            context.default_map = read_config(path, options)
    return path


_OUT = _option(None, "FILE", "Where to write: .html, .xlsx or .json. Repeatable.")
Text = str | None
Texts = list[str] | None
File = Path | None


@app.callback()
def _root(
    version: Annotated[
        bool, _option(None, None, "Show the version.", "--version", callback=_show_version)
    ] = False,
) -> None:
    """Which of a model's explanations can you trust?"""


@app.command()
def demo(
    name: Annotated[World, typer.Argument(help="The simulated world.")] = World.motor,
    out: Annotated[list[Path] | None, _OUT] = None,
) -> None:
    """Audit a simulated portfolio whose truth is known, and write shapaudit-NAME.html."""
    with _plain_failure():
        out = out or [Path(f"shapaudit-{name}.html")]
        for path in out:
            check_destination(path, _FORMATS)
        from shapaudit.auditing.demo import run_demo

        _deliver(run_demo(name.value, progress=True), out)


@app.command()
def report(
    context: typer.Context,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A CSV, TSV, Excel or Parquet file.")
    ],
    target: Annotated[str, _option(_COLUMNS, "COLUMN", "The outcome: numbers, or two labels.")],
    out: Annotated[list[Path], _OUT],
    config: Annotated[
        File,
        _option(None, "FILE", "Options from a TOML file.", callback=_use_config, is_eager=True),
    ] = None,
    exposure: Annotated[Text, _option(_COLUMNS, "COLUMN", "Time at risk, or the like.")] = None,
    weights: Annotated[Text, _option(_COLUMNS, "COLUMN", "How much each row counts.")] = None,
    offset: Annotated[Text, _option(_COLUMNS, "COLUMN", "Added on the link scale.")] = None,
    groups: Annotated[Text, _option(_COLUMNS, "COLUMN", "Marks one customer's rows.")] = None,
    time: Annotated[Text, _option(_COLUMNS, "COLUMN", "Rows close in it are related.")] = None,
    independent: Annotated[
        bool, _option(_COLUMNS, None, "Look for no groups or blocks of time.", "--independent")
    ] = False,
    counts: Annotated[Text, _option(_COLUMNS, "COLUMN", "How many rows each stands for.")] = None,
    positive: Annotated[
        Text, _option(_COLUMNS, "LABEL", "Of the target's two labels, the one to code 1.")
    ] = None,
    drop: Annotated[Texts, _option(_COLUMNS, "COLUMN", "Leave this out. Repeatable.")] = None,
    feature: Annotated[Texts, _option(_COLUMNS, "COLUMN", "Use only these. Repeatable.")] = None,
    categorical: Annotated[
        Texts, _option(_COLUMNS, "COLUMN", "Its numbers are codes. Repeatable.")
    ] = None,
    protected: Annotated[
        Texts, _option(_COLUMNS, "COLUMN", "Never a feature; checked for proxies. Repeatable.")
    ] = None,
    model: Annotated[File, _option(_MODELS, "FILE", "A saved model. Default: fit one.")] = None,
    compare_model: Annotated[File, _option(_MODELS, "FILE", "An earlier version.")] = None,
    allow_pickle: Annotated[
        bool, _option(_MODELS, None, "Load pickles, which can run any code.", "--allow-pickle")
    ] = False,
    output: Annotated[Text, _option(_MODELS, "LABEL", "The class or output to explain.")] = None,
    held_out: Annotated[Text, _option(_MODELS, "COLUMN", "Marks rows the model never saw.")] = None,
    all_held_out: Annotated[
        bool, _option(_MODELS, None, "The model saw none of these rows.", "--all-held-out")
    ] = False,
    link: Annotated[Text, _option(_DECLARED, "NAME", "identity, log or logit.")] = None,
    intercept: Annotated[
        bool | None,
        _option(
            _DECLARED, None, "Whether XGBoost's intercept is used.", "--intercept/--no-intercept"
        ),
    ] = None,
    model_missing: Annotated[
        float | None, _option(_DECLARED, "NUMBER", "What it takes as missing; nan for nothing.")
    ] = None,
    levels: Annotated[
        Texts, _option(_DECLARED, "COLUMN=A,B,C", "The levels behind its codes. Repeatable.")
    ] = None,
    new_levels: Annotated[
        bool, _option(_DECLARED, None, "Many levels are truly new to it.", "--new-levels")
    ] = False,
    family: Annotated[
        Text,
        _option(
            _ANALYSIS,
            "NAME",
            "gaussian, binomial, poisson, gamma, tweedie or tweedie:1.3. Default: infer.",
        ),
    ] = None,
    graph: Annotated[File, _option(_ANALYSIS, "FILE", "A causal graph, to add effects.")] = None,
    treatment: Annotated[
        Texts, _option(_ANALYSIS, "FEATURE", "Check only these against the graph. Repeatable.")
    ] = None,
    feature_group: Annotated[
        Texts, _option(_ANALYSIS, "NAME=A,B", "Judge these features as one. Repeatable.")
    ] = None,
    bands: Annotated[
        Texts, _option(_ANALYSIS, "FEATURE=N", "How many bands, or their starts. Repeatable.")
    ] = None,
    threshold: Annotated[
        float | None, _option(_ANALYSIS, "NUMBER", "Least link-scale effect that matters.")
    ] = None,
    base_level: Annotated[
        Texts, _option(_ANALYSIS, "FEATURE=LEVEL", "The level with relativity 1. Repeatable.")
    ] = None,
    level: Annotated[float, _option(_ANALYSIS, "NUMBER", "Coverage. Default: 0.95.")] = 0.95,
    seed: Annotated[int, _option(_ANALYSIS, "N", "Random seed. Default: 0.", min=0)] = 0,
    jobs: Annotated[int | None, _option(_ANALYSIS, "N", "Threads. Default: every core.")] = None,
    title: Annotated[Text, _option(_ANALYSIS, "TEXT", "The heading of the pack.")] = None,
    sheet: Annotated[Text, _option(_FILE, "NAME", "The sheet that holds the table.")] = None,
    encoding: Annotated[Text, _option(_FILE, "NAME", "Such as cp1252. Default: UTF-8.")] = None,
    separator: Annotated[Text, _option(_FILE, "CHAR", "Between cells: a character or tab.")] = None,
    decimal: Annotated[Text, _option(_FILE, "CHAR", "The decimal mark: '.' or ','.")] = None,
    day_first: Annotated[
        bool | None, _option(_FILE, None, "How to read 01/02/2024.", "--day-first/--month-first")
    ] = None,
    header_row: Annotated[int | None, _option(_FILE, "N", "The row of names, from 1.")] = None,
    skip_footer: Annotated[int | None, _option(_FILE, "N", "Rows to skip at the end.")] = None,
    missing: Annotated[Texts, _option(_FILE, "TEXT", "Means missing. Repeatable.")] = None,
    text: Annotated[Texts, _option(_FILE, "COLUMN", "Keep as written. Repeatable.")] = None,
) -> None:
    """Audit the features of a table, or a model of it, and write the pack."""
    with _plain_failure():
        inputs = [path for path in (data, config, model, compare_model, graph) if path]
        for path in inputs:
            path.stat()
        for path in out:
            check_destination(path, _FORMATS, inputs)
        given = _one_held_out(context)
        declared: dict[str, Any] = {"link": link, "intercept": intercept, "missing": model_missing}
        declared |= {
            "levels": dict(map(_levels, levels or ())) or None,
            "new_levels": new_levels or None,
        }
        audit = sa.audit(
            data,
            target=target,
            exposure=exposure,
            weights=weights,
            offset=offset,
            groups=groups,
            time=time,
            independent=independent,
            counts=counts,
            positive=positive,
            family=family,
            model=_declared(model, declared),
            compare_model=compare_model and _declared(compare_model, declared),
            output=output,
            held_out=given["all_held_out"] or given["held_out"],
            features=feature or None,
            drop=drop or (),
            categorical=categorical or (),
            protected=protected or (),
            graph=graph,
            treatments=treatment or None,
            feature_groups=dict(map(_feature_group, feature_group or ())) or None,
            bands=_bands(bands or ()),
            threshold=threshold,
            base_levels=dict(map(_base_level, base_level)) if base_level else None,
            level=level,
            seed=seed,
            title=title,
            allow_pickle=allow_pickle,
            read_options={name: given[name] for name in _READ_OPTIONS if _is_set(given[name])},
            command=_command(context, given),
            n_jobs=jobs,
            progress=True,
        )
        _deliver(audit, out)


def _is_set(value: object) -> bool:
    return value not in (None, (), [])


def _one_held_out(context: typer.Context) -> dict[str, Any]:
    """Return the options. Either held-out flag overrides the other's setting in the TOML file."""
    given = dict(context.params)
    if given["held_out"] is not None and given["all_held_out"]:
        from_file = [
            name for name in ("held_out", "all_held_out") if (context.default_map or {}).get(name)
        ]
        if len(from_file) != 1:
            raise InputError("Give `held_out` or `all_held_out`, not both.")
        given |= {"held_out": None} if from_file == ["held_out"] else {"all_held_out": False}
    return given


def _declared(path: Path | None, options: Mapping[str, Any]) -> Any:
    """Return a model's path, with whatever the user has declared about it."""
    stated = {name: value for name, value in options.items() if value is not None}
    if not stated:
        return path
    if path is None:
        name = next(iter(stated)).replace("missing", "model_missing")
        raise InputError(f"`{name}` is about your own model. Give `model` too.")
    return sa.as_model(path, **stated)


def _named_list(text: str, option: str, form: str) -> tuple[str, list[str]]:
    if not (parts := re.fullmatch("(.+?)=(.+)", text)):
        raise InputError(f"`{option}` is {text!r}. Write it as {form}.")
    return parts[1].strip(), next(csv.reader([parts[2]]))


def _levels(listed: str) -> tuple[str, list[str]]:
    return _named_list(listed, "levels", "COLUMN=A,B,C, in the order of the codes")


def _feature_group(listed: str) -> tuple[str, list[str]]:
    return _named_list(listed, "feature_group", "NAME=FEATURE,FEATURE")


def _bands(choices: Sequence[str]) -> int | dict[str, Any] | None:
    """Read one number for all features or, by feature, a number or a list of starts."""
    if len(choices) == 1 and choices[0].isdecimal():
        return int(choices[0])
    form = "age=8 for a number of bands, age=25,40,60 for their starts, or once as a number"
    found: dict[str, Any] = {}
    for text in choices:
        name, cells = _named_list(text, "bands", form)
        try:
            found[name] = [float(c) for c in cells if c] if len(cells) > 1 else int(cells[0])
        except ValueError:
            raise InputError(f"`bands` is {text!r}. Write it as {form}.") from None
    return found or None


def _base_level(pair: str) -> tuple[str, str]:
    if not (parts := re.fullmatch("(.+?)=(.+)", pair)):
        raise InputError(f"`base_level` is {pair!r}. Write it as FEATURE=LEVEL, such as Area=C.")
    return parts[1].strip(), parts[2].strip()


def _command(context: typer.Context, given: Mapping[str, Any]) -> str:
    """Write the command that reruns this report, with the TOML file's settings spelt out.

    Files are written without their folders, which can name a person or a client.
    """

    def written(name: str | None, value: Any) -> str:
        return os.path.basename(os.path.abspath(value)) if name in _PATHS else str(value)

    words = ["shapaudit", "report", written("data", given["data"])]
    for option in context.command.params:
        value = given.get(option.name or "")
        if option.name in ("data", "config") or not _is_set(value) or value == option.default:
            continue
        if isinstance(value, bool):
            words.append(option.opts[0] if value else option.secondary_opts[0])
        else:
            for one in value if isinstance(value, list | tuple) else [value]:
                words += [option.opts[0], written(option.name, one)]
    return shlex.join(words)


def _deliver(audit: "Audit", paths: Sequence[Path]) -> None:
    from rich.console import Console
    from rich.table import Table

    for path in paths:
        audit.save(path)
    console = Console(markup=False, emoji=False, highlight=False)
    summary = audit.summary()
    for remark in (summary.scope, *audit.roles.remarks):
        console.print(_for_terminal(remark), soft_wrap=True)
    table = Table("Verdict", "Features", box=None, pad_edge=False)
    table.columns[1].overflow = "fold"
    for verdict, features in audit.verdicts().groupby("verdict", sort=False)["feature"]:
        table.add_row(str(verdict), _for_terminal(", ".join(features)))
    console.print(table)
    if groups := summary.findings.get("Correlated groups"):
        console.print(_for_terminal(groups), soft_wrap=True)
    for caution in summary.cautions:
        console.print(_for_terminal(f"Caution: {caution}"), soft_wrap=True)
    for path in paths:
        console.print(_for_terminal(f"Wrote {path}"), soft_wrap=True)


def _for_terminal(message: str) -> str:
    """Name options by their flags, and spell out any control characters in users' text."""
    options = get_type_hints(report)
    flags = {name: "--" + name.replace("_", "-") for name in options} | _FLAGS
    message = message.replace(
        "Set `day_first` to true or false", "Add --day-first or --month-first"
    )
    message = re.sub(r"`(\w+)`", lambda name: flags.get(name[1], name[0]), message)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in message)


@contextmanager
def _plain_failure() -> Iterator[None]:
    """End with one message and no traceback on the failures that a user can put right."""
    status = 1
    try:
        yield
        return
    except InputError as error:
        message = str(error)
    except BrokenPipeError:
        raise
    except OSError as error:
        subject = f"Cannot use {str(error.filename)!r}: " if error.filename else ""
        message = f"{subject}{error.strerror or error}."
    except MemoryError:
        message = "Out of memory. Use fewer rows or features, fewer `jobs`, or a larger machine."
    except KeyboardInterrupt:
        message, status = "Interrupted. No file was left half-written.", 130
    typer.echo(f"Error: {_for_terminal(message)}", err=True)
    raise typer.Exit(status)


def main() -> None:
    """Run the command line."""
    # A scheduler's request to stop then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="shapaudit")
