"""The command line's own work: options, the TOML file and failures. The audit is a stand-in."""

import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from typer.testing import CliRunner

import shapaudit as sa
from shapaudit.cli import app

REPORT = "report book.csv --target n --out pack.html"


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Record the arguments that reach `sa.audit`."""
    monkeypatch.chdir(tmp_path)
    Path("book.csv").write_text("n,x\n0,1\n")
    Path("model.json").write_text("{}")
    seen = []

    def audit(data, **options):
        seen.append({"data": data, **options})
        verdicts = pd.DataFrame({"feature": ["[/red]", "\x1b[2J:car:"], "verdict": "proxy"})
        roles = SimpleNamespace(remarks=["List it under `features`."])
        summary = SimpleNamespace(scope="Rows.", findings={}, cautions=["Few."])
        return SimpleNamespace(
            save=Path.touch, verdicts=lambda: verdicts, roles=roles, summary=lambda: summary
        )

    monkeypatch.setitem(vars(sa), "audit", audit)
    return seen


@pytest.mark.parametrize("line", ["--help", "--version", "report --help"])
def test_help_imports_no_numerical_library(line):
    command = [sys.executable, "-X", "importtime", "-m", "shapaudit", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {entry.rsplit("|")[-1].strip() for entry in done.stderr.splitlines()}
    assert "shapaudit" in done.stdout and "typer" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "numba", "matplotlib"}


def test_options_reach_the_audit_and_the_recorded_command_repeats_them(calls):
    result = run(
        f"{REPORT} --out pack.JSON --drop 'a b' --drop c --base-level 'age=<=25' --seed 3 --jobs 1 "
        "--model model.json --allow-pickle --all-held-out --month-first --skip-footer 0 --missing -"
    )
    assert result.exit_code == 0
    assert Path("pack.html").exists() and Path("pack.JSON").exists()
    expected = {
        "drop": ["a b", "c"],
        "features": None,
        "base_levels": {"age": "<=25"},
        "model": Path("model.json"),
        "allow_pickle": True,
        "held_out": True,
        "read_options": {"day_first": False, "skip_footer": 0, "missing": ["-"]},
        "n_jobs": 1,
        "seed": 3,
    }
    assert {name: calls[0][name] for name in expected} == expected
    run(calls[0]["command"].removeprefix("shapaudit "))
    assert calls[1] == calls[0]


def test_users_text_is_printed_as_text_and_options_as_flags(calls):
    printed = run(REPORT).stdout
    assert "[/red], \\x1b[2J:car:" in printed
    assert "List it under --feature." in printed


def test_the_command_line_overrides_the_toml_file_whose_paths_are_its_own(calls):
    Path("job").mkdir()
    Path("job/audit.toml").write_text(
        'data = "../book.csv"\ntarget = "n"\nout = "pack.html"\nfeatures = ["a", "b"]\nseed = 5\n'
        "threshold = 1\nday-first = true\nall_held_out = true\n[base_levels]\npower = 6\n"
    )
    assert run("report --config job/audit.toml").exit_code == 0
    assert Path("job/pack.html").exists()
    first = calls[0]
    assert first["data"].samefile("book.csv")
    assert (first["features"], first["seed"], first["held_out"]) == (["a", "b"], 5, True)
    assert (first["base_levels"], first["read_options"]) == ({"power": "6"}, {"day_first": True})
    run("report --seed 0 --feature c --held-out split --config job/audit.toml")
    assert (calls[1]["features"], calls[1]["seed"], calls[1]["held_out"]) == (["c"], 0, "split")
    assert calls[1]["command"].startswith("shapaudit report book.csv --target n --out pack.html")
    run(calls[1]["command"].removeprefix("shapaudit "))
    assert calls[2] == calls[1] | {"data": Path("book.csv")}


@pytest.mark.parametrize("toml", [False, True])
def test_what_a_model_does_not_record_is_declared_for_both_versions(calls, toml):
    Path("audit.toml").write_text(
        'positive = false\nlink = "log"\nintercept = false\nmodel-missing = -999\n'
        'new-levels = true\n[levels]\narea = ["a, b", "01", 2]\n'
    )
    flags = (
        "--positive False --link log --no-intercept --model-missing -999 --new-levels "
        """--levels 'area="a, b",01,2'"""
    )
    flags = "--config audit.toml" if toml else flags
    run(f"{REPORT} --model model.json --compare-model book.csv {flags}")
    run(calls[0]["command"].removeprefix("shapaudit "))
    declared = {"link": "log", "intercept": False, "missing": -999, "new_levels": True}
    declared["levels"] = {"area": ["a, b", "01", "2"]}
    assert len(calls) == 2
    for call in calls:
        assert call["positive"] == "False"
        assert vars(call["model"]) == vars(sa.as_model(Path("model.json"), **declared))
        assert vars(call["compare_model"]) == vars(sa.as_model(Path("book.csv"), **declared))


def fails(line, message, status=1):
    before = sorted(Path().rglob("*"))
    result = run(line)
    assert result.exit_code == status
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (b"target = ", "not valid TOML"),
        (b"title = '\xe9'", "not valid TOML"),
        (b"exposur = 'e'", "'exposur' is not an option. Did you mean 'exposure'?"),
        (b"seed = 1.5", "must be a whole number"),
        (b"target = ['a']", "must be text"),
        (b"day_first = 'no'", "must be true or false"),
        (b"feature = 'a'\nfeatures = 'b'", "already set"),
        (b"allow_pickle = true", "Pass --allow-pickle on the command line"),
    ],
)
def test_a_bad_toml_file_is_refused(calls, toml, message):
    Path("audit.toml").write_bytes(toml)
    fails(f"{REPORT} --config audit.toml", message)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{REPORT} --out pack.pdf", "one of .html, .xlsx, .json"),
        (f"{REPORT} --out nowhere/pack.html", "'nowhere' does not exist"),
        (f"{REPORT} --out folder.html", "it is a folder"),
        (f"{REPORT} --model model.json --out folder.html/../model.json", "one of the input files"),
        (f"{REPORT} --model absent.txt", "'absent.txt': No such file"),
        (f"{REPORT} --config absent.toml", "'absent.toml': No such file"),
        (f"{REPORT} --base-level age", "FEATURE=LEVEL"),
        (f"{REPORT} --held-out split --all-held-out", "--held-out or --all-held-out, not both"),
        (f"{REPORT} --model-missing 0", "--model-missing is about your own model"),
        (f"{REPORT} --model model.json --levels area", "COLUMN=A,B,C"),
        ("demo --out pack.txt", "one of .html"),
    ],
)
def test_mistakes_are_refused_before_the_audit_starts(calls, line, message):
    Path("folder.html").mkdir()
    fails(line, message)
    assert calls == []


@pytest.mark.parametrize(
    ("failure", "message", "status"),
    [
        (sa.ModelError("Column '[/b]' is odd."), "Error: Column '[/b]' is odd.", 1),
        (MemoryError(), "Out of memory", 1),
        (KeyboardInterrupt(), "Interrupted", 130),
    ],
)
def test_a_failure_during_the_audit_is_one_line(calls, monkeypatch, failure, message, status):
    def audit(data, **options):
        raise failure

    monkeypatch.setitem(vars(sa), "audit", audit)
    fails(REPORT, message, status)


def test_flags_and_toml_give_the_same_rows_groups_bands_and_treatments(calls):
    Path("a.toml").write_text(
        'time = "day"\ncounts = "n"\nindependent = true\ntreatments = ["x"]\n'
        'feature-groups.car = ["a", "b, c"]\n[bands]\nage = [25, 40]\npower = 4\nkm = [9]'
    )
    run(f"{REPORT} --config a.toml")
    run(
        f"{REPORT} --time day --counts n --independent --treatment x --bands age=25,40 "
        """--bands power=4 --bands km=9, --feature-group 'car=a,"b, c"'"""
    )
    expected = {"time": "day", "counts": "n", "independent": True, "treatments": ["x"]}
    expected["feature_groups"] = {"car": ["a", "b, c"]}
    expected["bands"] = {"age": [25, 40], "power": 4, "km": [9]}
    assert [{name: call[name] for name in expected} for call in calls] == [expected] * 2
    run(f"{REPORT} --bands 6")
    assert calls[-1]["bands"] == 6
    assert "--bands is 'age=many'" in run(f"{REPORT} --bands age=many").stderr
