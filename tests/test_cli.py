import csv
import io
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dpfm import DPFM, DPFMClassifier, _core, load, read
from dpfm._fit import loop
from dpfm._tools.cli import _parser, main
from tests.processes import leave_scratch, usual_handlers

ROWS = ["=1+1", "+a", "-a", "@a", "007", "NA", "empty"]
FIT = "fit t.csv --row-column p --item-column drug --layers 4,2 --max-iter 30"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = [
        (row, f"=d{at % 2}{k}\x1b[0m", ["=x", "y"][at % 2])
        for at, row in enumerate(ROWS[:-1])
        for k in range(4)
    ]
    pd.DataFrame([*lines, ("empty", "", "")], columns=["p", "drug", "y"]).to_csv(
        "t.csv", index=False
    )

    def run(command, status=0):
        try:
            returned = main(shlex.split(command))
        except SystemExit as stop:
            returned = stop.code
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return run


@pytest.mark.filterwarnings("ignore")
def test_the_commands_agree_with_python(run):
    summary = json.loads(
        run(f"{FIT} -o m.dpfm --seed 3 --eta 0.1,0.2 --no-merge-duplicates --json").out
    )
    assert (summary["rows"], summary["columns"], summary["tokens"]) == (7, 8, 24)
    counts = read("t.csv", row_column="p", item_column="drug")
    model = DPFM((4, 2), max_iter=30, random_state=3, eta=(0.1, 0.2), merge_duplicates=False).fit(
        counts
    )
    assert_array_equal(load("m.dpfm").components_, model.components_)
    assert sorted(path.name for path in Path().iterdir()) == ["m.dpfm", "t.csv"]
    assert run("topics m.dpfm").out == f"{model.to_text()}\n"
    assert json.loads(run("topics m.dpfm --json").out) == json.loads(model.to_json())
    shares = pd.DataFrame(json.loads(run("transform m.dpfm t.csv --layer 1 --json").out))
    assert list(shares.pop("p")) == ROWS
    assert_allclose(shares, model.shares(counts, 1), atol=1e-9)
    scores = json.loads(run("evaluate m.dpfm t.csv --json").out)
    assert scores["perplexity"] == model.perplexity(counts)


def test_every_setting_has_a_flag():
    for name, value in DPFMClassifier().get_params().items():
        flag = f"--{name.replace('_', '-')}"
        text = "a=7" if name == "group_weights" else "7"
        given = [flag] if isinstance(value, bool) or name == "verbose" else [flag, text]
        parsed = _parser().parse_args(["fit", "x", "-o", "m", *given])
        assert getattr(parsed, name) in (True, 7, "7", {"a": 7})


def test_names_become_neither_formulas_nor_terminal_codes(run):
    run(f"{FIT} --label-column y -o m.dpfm")
    run("name m.dpfm 0==SUM(A1)")
    assert "\x1b" not in run("topics m.dpfm").out
    for command in (
        "transform m.dpfm t.csv",
        "predict m.dpfm t.csv --probabilities",
        "topics m.dpfm --format csv",
    ):
        table = list(csv.reader(io.StringIO(run(command).out)))
        assert not [cell for line in table for cell in line if cell.startswith(tuple("=+-@"))]
    run("predict m.dpfm t.csv -o labels.tsv")
    labels = pd.read_csv("labels.tsv", sep="\t", keep_default_na=False)
    assert [name.lstrip("'") for name in labels.p] == ROWS
    assert list(labels.label[:6]) == ["'=x", "y"] * 3
    assert json.loads(run("evaluate m.dpfm t.csv --json").out)["accuracy"] == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit t.csv -o out", "--text-column for texts; --row-column and --item-column"),
        ("fit t.csv --text-column body -o out", "columns are 'p', 'drug', 'y'"),
        ("fit none.csv -o out", "no file or folder none.csv"),
        (f"{FIT} -o t.csv", "an input too"),
        (f"{FIT} -o nowhere/out", "no folder nowhere"),
        (f"{FIT} -o out --checkpoint out", "the model's file too"),
        (f"{FIT} -o out --max-iter 0", "--max-iter must be"),
        (f"{FIT} -o out --label-weight 3", "--label-weight needs labels"),
        (f"{FIT} -o out --colour", "unrecognized arguments"),
        ("transform t.csv t.csv -o out", "not a dpfm model"),
        ("transform m.dpfm t.csv --layer 2 -o out", "--layer must be"),
        ("transform m.dpfm m.dpfm -o out", "a model, not data"),
        ("predict m.dpfm t.csv -o out", "fitted without labels"),
        ("report m.dpfm --row-names -o out", "only if the data are given"),
        ("name m.dpfm cars", "TOPIC=NAME"),
    ],
)
def test_a_mistake_gets_one_line_and_damages_nothing(run, command, message):
    run(f"{FIT} -o m.dpfm")
    Path("out").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = run(command, 2)
    errors = [line for line in printed.err.splitlines() if "note:" not in line]
    assert len(errors) == 1 and message in errors[0] and not printed.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@usual_handlers()
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_an_interrupted_fit_resumes(run, monkeypatch, name, status):
    run(f"{FIT} -o whole.dpfm")
    with monkeypatch.context() as patch:
        patch.setattr(loop.tqdm, "update", lambda _: signal.raise_signal(signal.Signals[name]))
        assert "--resume" in run(f"{FIT} -o m.dpfm", status).err
    assert "--resume" in run(f"{FIT} -o m.dpfm", 2).err
    run(f"{FIT} -o m.dpfm --resume")
    assert_array_equal(load("m.dpfm").components_, load("whole.dpfm").components_)
    assert not Path("m.dpfm.ckpt").exists()


def test_the_model_is_saved_before_a_closing_checkpoint(run, monkeypatch):
    seen = []
    monkeypatch.setattr(loop, "write_archive", lambda *_, **__: seen.append(set(os.listdir())))
    leave_scratch("m.dpfm.ckpt")
    run(f"{FIT} -o m.dpfm")
    run(f"{FIT} -o other.dpfm --checkpoint kept")
    assert seen == [{"t.csv", "m.dpfm", "other.dpfm"}]


def test_a_model_that_cannot_be_saved_leaves_its_checkpoint(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loop.tqdm, "update", lambda _: os.makedirs("m.dpfm", exist_ok=True))
        assert "--resume" in run(f"{FIT} -o m.dpfm", 2).err
    assert load("m.dpfm.ckpt").n_iter_ == 30
    os.rmdir("m.dpfm")
    run(f"{FIT} -o m.dpfm --resume")
    assert load("m.dpfm").n_iter_ == 30


def test_shards_stream_through_the_commands(run):
    run("convert t.csv --row-column p --item-column drug --shard-size 9 -o shards")
    run("fit shards --layers 3 --max-iter 20 -o m.dpfm")
    assert load("m.dpfm").inference == "svi"
    assert run("transform m.dpfm shards").out == run("transform m.dpfm t.csv").out


@pytest.mark.slow
def test_the_version_names_the_instruction_set_and_threads():
    command = [sys.executable, "-m", "dpfm", "--version"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert _core.instruction_set() in printed and "thread" in printed


@pytest.mark.parametrize(
    "command",
    [
        *("fit", "topics", "rows", "name", "edit", "report", "demo"),
        *("transform", "predict", "evaluate", "convert"),
    ],
)
def test_help(run, command):
    assert "--json" in run(f"{command} --help").out


def test_the_overview_lists_every_command_and_loads_no_library():
    code = """if True:
        import contextlib, sys
        from dpfm._tools import cli
        with contextlib.suppress(SystemExit):
            cli.main(["--help"])
        assert not {"numpy", "pandas", "scipy", "sklearn"} & set(sys.modules)
        for module, _ in cli._OVERVIEW.values():
            cli._module(module)
        assert {run.__name__ for run in cli.COMMANDS} == set(cli._OVERVIEW)
    """
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
