import csv

import numpy as np
import pytest
from typer.testing import CliRunner

import livedot
from livedot.cli import app
from livedot.errors import InputError
from livedot.evaluation import cases, metrics
from livedot.methods import METHODS


def command(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def simulate(folder, count, *options):
    return command("simulate", "--count", count, "--poses", 40, "--out", folder, *options)


def test_the_metrics_of_a_known_pair():
    true, found = np.ones(10), np.ones(10)
    true[:4], found[2:4] = 3, 2
    score = metrics.score(found, true)
    assert score.rmse == pytest.approx(1.0)
    assert score.dice == pytest.approx(2 * 2 / (2 + 4))
    assert score.contrast_ratio == pytest.approx(2 / 3)
    assert metrics.crosstalk(found, np.ones(10), true) == pytest.approx(0.25)


def test_simulate_resumes_and_each_scan_depends_on_its_number_alone(tmp_path):
    simulate(tmp_path / "a", 2, "--seed", 5)
    kept = (tmp_path / "a/000.csv").stat().st_mtime_ns
    (tmp_path / "a/001.truth.npz").unlink()
    assert "3 of 3" in simulate(tmp_path / "a", 3, "--seed", 5).stderr
    simulate(tmp_path / "b", 3, "--seed", 5, "--jobs", 2)
    assert (tmp_path / "a/000.csv").stat().st_mtime_ns == kept
    for name in ("000", "001", "002"):
        a, b = (livedot.read_scan(tmp_path / folder / f"{name}.csv") for folder in "ab")
        assert len(a) == 40
        np.testing.assert_allclose(a.readings, b.readings, rtol=1e-4)
        with np.load(tmp_path / f"a/{name}.truth.npz") as truth:
            assert truth["mua"].shape == truth["musp"].shape == (25, 25, 12)
            assert truth["mua"].min() == pytest.approx(truth["background"][0], rel=1e-4)
    with pytest.raises(InputError, match="differs in seed"):
        simulate(tmp_path / "a", 3, "--seed", 6)


def test_evaluate_prints_the_scores_and_writes_a_report(tmp_path):
    simulate(tmp_path, 3)
    printed = command("evaluate", tmp_path, "--out", tmp_path / "report", "--tokens", 5).stdout
    dice = []
    for scan, truth in cases.find(tmp_path):
        if metrics.has_anomaly(true := cases.read_truth(truth)[0]):
            dice.append(metrics.dice(livedot.reconstruct(livedot.read_scan(scan)).mua[0], true))
    assert f"{np.mean(dice):.3f} ± {np.std(dice):.3f}" in printed
    with (tmp_path / "report/results.csv").open() as file:
        assert sorted(row["tokens"] for row in csv.DictReader(file)) == ["40"] * 6 + ["5"] * 6
    for plot in ("tokens.png", "depth.png"):
        assert plot in (tmp_path / "report/report.md").read_text()
        assert (tmp_path / "report" / plot).read_bytes().startswith(b"\x89PNG")


def test_a_network_is_compared_with_the_fem_on_the_same_grid_scans(tmp_path, monkeypatch):
    simulate(tmp_path, 2, "--path", "grid", "--anomalies", 2)
    # The FEM is slow, and has its own tests.
    monkeypatch.setitem(METHODS, "fem", METHODS["live"])
    options = ("--method", "fdu-net", "--method", "fem", "--tokens", 5, "--out", tmp_path / "r")
    printed = command("evaluate", tmp_path, *options).stdout
    with (tmp_path / "r/results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["dice"] and row["name"] == "mua"]
    assert {row["tokens"] for row in rows if row["method"] == "fdu-net"} == {"144"}
    ours, theirs = (
        np.mean([float(r["rmse"]) for r in rows if (r["method"], r["tokens"]) == (method, "144")])
        for method in ("fdu-net", "fem")
    )
    (line,) = (line for line in printed.splitlines() if "| fem     | mua " in line[5:])
    assert f"{ours / theirs - 1:+.0%}" in line


def test_uniform_tissue_gets_its_own_table(tmp_path):
    simulate(tmp_path, 2, "--anomalies", 0)
    printed = command("evaluate", tmp_path, "--tokens", 3).stdout
    assert "Uniform tissue" in printed
    assert "1-5" in printed
    assert "Dice" not in printed


def test_evaluate_names_what_is_wrong(tmp_path):
    with pytest.raises(InputError, match="has no NAME"):
        command("evaluate", tmp_path)
    simulate(tmp_path, 1)
    np.savez(tmp_path / "000.truth.npz", mua=np.ones(3), musp=np.ones(3))
    with pytest.raises(InputError, match=r"000\.truth\.npz.*shape"):
        command("evaluate", tmp_path)
