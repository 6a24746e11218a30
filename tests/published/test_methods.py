from dataclasses import replace

import numpy as np
import pytest
import torch

import livedot
from livedot.errors import ImageRefused, InputError
from livedot.evaluation import metrics
from livedot.evaluation.cases import Simulation
from livedot.live.weights import SHIPPED
from livedot.probe import DEFAULT_PROBE
from livedot.published import weights
from livedot.scan import Scan

PATHS = {"transformer": "survey", "fdu-net": "grid"}
both = pytest.mark.parametrize("method", PATHS)


@pytest.fixture(scope="module")
def drawn():
    return {
        method: [Simulation(seed=77, path=path).draw(number) for number in range(10)]
        for method, path in PATHS.items()
    }


@both
def test_the_shipped_weights_keep_their_accuracy(drawn, method):
    dice, errors = [], []
    for scan, tissue in drawn[method]:
        volume = livedot.reconstruct(scan, method)
        pairs = zip((volume.mua[0], volume.musp[0]), tissue.voxels(), strict=True)
        dice += [metrics.dice(found, true) for found, true in pairs if metrics.has_anomaly(true)]
        errors.append(abs(np.median(volume.mua) / tissue.mua - 1))
    assert np.mean(errors) < 0.1
    assert np.mean(dice) > 0.55


@both
def test_the_order_of_tokens_changes_nothing_and_the_volume_follows_the_origin(drawn, method):
    scan, _ = drawn[method][0]
    moved = replace(scan, poses=scan.poses + np.array([200, -100, 0]))
    moved = moved[np.random.default_rng(0).permutation(len(scan))]
    here, there = (livedot.reconstruct(s, method) for s in (scan, moved))
    np.testing.assert_allclose(there.mua, here.mua, rtol=1e-3)
    np.testing.assert_allclose(there.x_mm, here.x_mm + 200)
    assert there.coverage[0, 12, 12, 2] > 0.9


@both
def test_another_frequency_is_refused_with_the_training_command(method):
    scan, _ = Simulation(path="grid", anomalies=0, probe=DEFAULT_PROBE.retuned(1.4)).draw(0)
    with pytest.raises(ImageRefused, match=f"livedot train --method {method} --probe"):
        livedot.reconstruct(scan, method)


@both
def test_another_networks_weights_are_refused(drawn, method, monkeypatch):
    monkeypatch.setenv(livedot.methods.WEIGHTS_VARIABLES[method], str(SHIPPED))
    with pytest.raises(InputError, match=f"does not hold {method} weights"):
        livedot.reconstruct(drawn[method][0][0], method)


def test_masked_tokens_have_no_say():
    network = weights.chosen("transformer").network.cpu()
    tokens = torch.randn(1, 9, 16, generator=torch.Generator().manual_seed(0)) / 10
    present = torch.arange(9)[None] < 5
    with torch.no_grad():
        masked, short = network(tokens, present), network(tokens[:, :5], present[:, :5])
    torch.testing.assert_close(masked, short, rtol=1e-3, atol=0)


def test_the_transformer_refuses_a_scan_wider_than_its_volume(drawn):
    scan, _ = drawn["transformer"][0]
    with pytest.raises(ImageRefused, match="span at most 60 mm"):
        livedot.reconstruct(replace(scan, poses=scan.poses * [2, 1, 1]), "transformer")


def test_fdu_net_refuses_other_paths(drawn):
    scan, _ = drawn["fdu-net"][0]
    for other, cause in (
        (drawn["transformer"][0][0], "poses are off that grid"),
        (replace(scan, poses=scan.poses + np.array([0, 0, 90])), "144 of 144 poses are off"),
        (scan[np.arange(len(scan)) % 5 > 0], "no usable reading at 29 of them"),
    ):
        with pytest.raises(ImageRefused, match=cause):
            livedot.reconstruct(other, "fdu-net")


def test_fdu_net_averages_repeats_and_bridges_a_gap(drawn):
    scan, _ = drawn["fdu-net"][0]
    whole = livedot.reconstruct(scan, "fdu-net").mua
    twice = livedot.reconstruct(Scan.concatenate([scan, scan]), "fdu-net").mua
    np.testing.assert_allclose(twice, whole, rtol=1e-3)
    gap = livedot.reconstruct(scan[np.arange(len(scan)) != 50], "fdu-net").mua
    assert metrics.rmse(gap, whole) < 0.1 * whole.mean()
