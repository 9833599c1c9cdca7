"""From a user's files to the pack, through the real audit."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import shapaudit as sa
from shapaudit.cli import app

REPORT = "report book.csv --target claims --exposure years --jobs 1"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def verdicts(path):
    pack = json.loads(Path(path).read_text(encoding="utf-8"))
    return {entry["feature"]: entry["verdict"] for entry in pack["verdicts"]}


@pytest.fixture
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), 2000
    book = pd.DataFrame(
        {
            "policy_id": rng.permutation(rows),
            "age": rng.integers(18, 80, rows),
            "cover": pd.Categorical(rng.choice(["None", "Full"], rows)),
            "years": rng.uniform(0.2, 1, rows).round(2),
        }
    )
    book["claims"] = rng.poisson(book["years"] * np.exp(1.5 - book["age"] / 25))
    book["amount"] = (book["claims"] * rng.gamma(2, 500, rows)).round(2)
    book.to_csv("book.csv", index=False)
    return book


def test_a_messy_file_gives_the_clean_files_verdicts_in_every_format(book):
    clean = run(f"{REPORT} --out clean.json")
    assert "'amount' gives the target away" in clean.stdout
    messy = "Motor book\n\n" + book.to_csv(index=False, sep=";", decimal=",")
    Path("book.csv").write_text(messy, encoding="utf-8-sig")
    assert run(f"{REPORT} --out pack.json --out pack.html --out pack.xlsx").exit_code == 0
    assert verdicts("pack.json") == verdicts("clean.json")
    assert verdicts("pack.json").keys() == {"age", "cover"}
    assert verdicts("pack.json")["age"] == "confirmed"
    assert "shapaudit report book.csv" in Path("pack.html").read_text(encoding="utf-8")
    assert "age" in str(pd.read_excel("pack.xlsx", None, engine="openpyxl"))


def test_a_saved_model_is_audited_and_a_pickle_needs_its_flag(book):
    model = lightgbm.LGBMRegressor(objective="poisson", n_estimators=20, n_jobs=1, verbose=-1)
    model.fit(book[["cover", "age"]], book["claims"] / book["years"], sample_weight=book["years"])
    model.booster_.save_model("model.txt")
    pd.to_pickle(model, "model.pkl")
    assert run(f"{REPORT} --model model.txt --base-level COVER=None --out a.json").exit_code == 0
    assert "--allow-pickle" in run(f"{REPORT} --model model.pkl --out b.json").stderr
    assert run(f"{REPORT} --model model.pkl --allow-pickle --out b.json").exit_code == 0
    assert verdicts("a.json") == verdicts("b.json")
    book.drop(columns="age").to_csv("book.csv", index=False)
    assert "'age' is not a column" in run(f"{REPORT} --model model.txt --out c.json").stderr


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, "--drop agee", "Did you mean 'age'?"),
        ({"years": -1}, "", "'years' is not zero or a positive number"),
        ({"claims": 1}, "", "'claims' is 1 in every row"),
        ({"claims": np.nan}, "", "'claims' is not filled in"),
        ({"start": "01/02/2024"}, "--feature start", "Add --day-first or --month-first"),
        ({}, "--family gamma", "gamma family needs values above zero"),
        ({}, "--level 95", "between 0 and 1"),
        ({}, "--model book.csv", "book.csv"),
        ({}, "--base-level cover=Partial", "no level 'Partial'"),
    ],
)
def test_bad_input_gives_one_line_and_no_file(book, change, options, message):
    book.assign(**change).to_csv("book.csv", index=False)
    result = run(f"{REPORT} {options} --out pack.html")
    assert result.exit_code == 1
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert os.listdir() == ["book.csv"]


@posix_only
def test_a_disk_that_fills_up_leaves_no_file(book, monkeypatch):
    import resource

    audit = sa.audit(book, target="claims", exposure="years", n_jobs=1)
    monkeypatch.setitem(vars(sa), "audit", lambda *_, **__: audit)
    run(f"{REPORT} --out pack.html --out pack.xlsx --out pack.json")  # Fills any caches.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for name in ("pack.html", "pack.xlsx", "pack.json"):
        os.remove(name)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            result = run(f"{REPORT} --out {name}")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert result.exit_code == 1 and f"Cannot write '{name}'" in result.stderr
    assert os.listdir() == ["book.csv"]


@posix_only
def test_a_request_to_stop_ends_the_process_cleanly(tmp_path):
    os.mkfifo(tmp_path / "book.csv")
    command = [sys.executable, "-m", "shapaudit", *REPORT.split(), "--out", "pack.html"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        # The pipe opens once the command has begun to read its data. Closing it ends the read,
        # which a signal that came just before would not interrupt.
        pipe = None
        while pipe is None:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
            with suppress(OSError):
                pipe = os.open(tmp_path / "book.csv", os.O_WRONLY | os.O_NONBLOCK)
        process.send_signal(signal.SIGTERM)
        os.close(pipe)
        message = process.communicate(timeout=60)[1]
    assert (process.returncode, message.count("\n")) == (130, 1)
    assert os.listdir(tmp_path) == ["book.csv"]


def test_the_demo_writes_its_page_in_the_current_folder(book, monkeypatch):
    asked = []

    def small_demo(name, progress):
        asked.append(name)
        return sa.audit(book, target="claims", features=["age"], n_jobs=1)

    monkeypatch.setattr("shapaudit.auditing.demo.run_demo", small_demo)
    assert "Wrote shapaudit-retention.html" in run("demo retention").stdout
    assert asked == ["retention"] and Path("shapaudit-retention.html").exists()
