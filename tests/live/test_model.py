from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import livedot
from livedot.errors import ImageRefused, InputError
from livedot.evaluation import metrics
from livedot.evaluation.cases import Simulation
from livedot.live import evidence, weights
from livedot.live.inputs import prepare
from livedot.live.model import LiveModel
from livedot.live.state import LiveState
from livedot.physics import halfspace, paths, slab
from livedot.physics.noise import DEFAULT_NOISE
from livedot.physics.tissue import Anomaly, Tissue
from livedot.probe import DEFAULT_PROBE, Channel, Probe
from livedot.scan import Scan

TUMOUR = Tissue(0.005, 1.0, (Anomaly("ellipsoid", (8, -6, 11), (8, 8, 8), 3, 2),))


def scan_of(tissue, poses, probe=DEFAULT_PROBE, wavelength_nm=830):
    readings = DEFAULT_NOISE.add(slab.readings(tissue, poses, probe), np.random.default_rng(1))
    return Scan.from_readings(poses, wavelength_nm, readings, probe)


def survey(count=200):
    return paths.survey(np.random.default_rng(0), count)


@pytest.fixture(scope="module")
def scan():
    return scan_of(TUMOUR, survey())


@pytest.mark.parametrize("path", [paths.survey, paths.sweep])
def test_a_tumour_is_found_along_any_path(path):
    volume = livedot.reconstruct(scan_of(TUMOUR, path(np.random.default_rng(0), 200)))
    for found, true in zip((volume.mua[0], volume.musp[0]), TUMOUR.voxels(), strict=True):
        score = metrics.score(found, true)
        assert score.dice > 0.75
        assert 0.75 < score.contrast_ratio < 1.25


def test_the_shipped_weights_keep_their_accuracy():
    dice = []
    for scan, tissue in map(Simulation(seed=77).draw, range(16)):
        volume = livedot.reconstruct(scan)
        pairs = zip((volume.mua[0], volume.musp[0]), tissue.voxels(), strict=True)
        dice += [metrics.dice(found, true) for found, true in pairs if metrics.has_anomaly(true)]
    assert np.mean(dice) > 0.76


@pytest.mark.parametrize("tokens", [1, 5, 200])
def test_uniform_tissue_looks_uniform(tokens):
    volume = livedot.reconstruct(scan_of(Tissue(0.006, 0.9), survey(tokens)))
    for image, true in ((volume.mua, 0.006), (volume.musp, 0.9)):
        assert np.median(image) == pytest.approx(true, rel=0.03 if tokens == 200 else 0.08)
        assert image.max() < 1.25 * np.median(image) or tokens < 200


def test_noise_is_never_drawn_as_a_lesion():
    for scan, _ in map(Simulation(seed=9, anomalies=0).draw, range(60)):
        volume = livedot.reconstruct(scan)
        assert all(image.max() < 1.25 * np.median(image) for image in (volume.mua, volume.musp))


def test_a_quiet_instrument_keeps_a_lesion_that_the_default_noise_would_hide():
    faint = Tissue(0.005, 1.0, (Anomaly("ellipsoid", (0, 0, 24), (6, 6, 6), 1.5),))
    scaled = np.log(slab.ratios(faint, survey())).view(float).reshape(200, 3, 2)
    scaled = 0.2 * (scaled - scaled.mean(axis=0)) / scaled.std()
    noise, weight = np.random.default_rng(0).normal(size=scaled.shape), np.ones((200, 3))
    assert evidence.shown(scaled + 0.05 * noise, weight, survey(), DEFAULT_PROBE) == 1
    assert evidence.shown(noise, weight, survey(), DEFAULT_PROBE) == 0.25


def test_order_and_wavelength_change_nothing(scan):
    shuffled = scan[np.random.default_rng(2).permutation(len(scan))]
    other = livedot.reconstruct(replace(shuffled, wavelength_nm=np.full(len(scan), 690)))
    np.testing.assert_allclose(other.mua, livedot.reconstruct(scan).mua, rtol=1e-3)


def test_a_quarter_turn_of_the_scan_turns_the_image(scan):
    x, y, angle = scan.poses.T
    turned = livedot.reconstruct(replace(scan, poses=np.column_stack([-y, x, angle + 90])))
    wanted = np.rot90(livedot.reconstruct(scan).mua, axes=(1, 2))
    np.testing.assert_allclose(turned.mua, wanted, rtol=0.02)


@pytest.mark.parametrize("warm", [False, True])
def test_a_batch_gives_each_scan_its_own_image(scan, warm):
    states = [LiveState(DEFAULT_PROBE) for _ in range(3)]
    states[0].add(scan)
    states[2].add(Scan.concatenate([scan[:7], scan_of(TUMOUR, survey(30), wavelength_nm=690)]))
    model = LiveModel.load()
    if warm:
        model.warm_up()
    whole, empty, mixed = model.images(states)
    assert isinstance(empty, ImageRefused)
    assert mixed.wavelength_nm.tolist() == [690, 830]
    np.testing.assert_allclose(whole.mua, model.images(states[:1])[0].mua, rtol=1e-3)
    np.testing.assert_allclose(mixed.mua[1], livedot.reconstruct(scan[:7]).mua[0], rtol=1e-3)


def test_unscanned_tissue_has_no_coverage():
    poses = paths.survey(np.random.default_rng(0), 60, 6) + np.array([-20, -20, 0])
    volume = livedot.reconstruct(scan_of(TUMOUR, poses))
    assert volume.coverage[0, 2, 2, 2] > 0.9
    assert volume.coverage[0, -6:, -6:].max() < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_wild_readings_give_a_bounded_image(seed):
    rng = np.random.default_rng(seed)
    poses = paths.survey(rng, int(rng.choice([1, 20, 320])), 30)
    wild = np.exp(rng.normal(0, 3, (len(poses), 3)) + 2j * np.pi * rng.random((len(poses), 3)))
    readings = halfspace.readings(0.005, 1.0, DEFAULT_PROBE) * wild
    (volume,) = LiveModel.load().images(
        [LiveState.of_checked(Scan.from_readings(poses, 830, readings))]
    )
    assert all(np.isfinite(array).all() for array in volume.arrays().values())
    assert 0 < volume.mua.min() <= volume.mua.max() < 10


@pytest.mark.parametrize("frequency", [50, 140, 200])
def test_one_set_of_weights_serves_a_range_of_frequencies(frequency):
    volume = livedot.reconstruct(scan_of(TUMOUR, survey(), DEFAULT_PROBE.retuned(frequency / 100)))
    assert metrics.dice(volume.mua[0], TUMOUR.voxels()[0]) > 0.75
    assert np.median(volume.mua) == pytest.approx(0.005, rel=0.05)


def test_unfamiliar_tissue_is_flagged(scan):
    assert "warning" not in livedot.reconstruct(scan).info
    volume = livedot.reconstruct(scan_of(Tissue(0.022, 0.8), survey(50)))
    assert "mua at 830 nm is 0.02" in volume.info["warning"]


@pytest.mark.parametrize("fault", ["poses shuffled", "angles reversed", "contact lost"])
def test_a_scan_that_no_tissue_would_give_is_flagged(scan, fault):
    rng = np.random.default_rng(0)
    faults = {
        "poses shuffled": {"poses": rng.permutation(scan.poses)},
        "angles reversed": {"poses": scan.poses * [1, 1, -1]},
        "contact lost": {"amplitude": scan.amplitude * rng.uniform(0.6, 1, (len(scan), 1))},
    }
    info = livedot.reconstruct(replace(scan, **faults[fault])).info
    assert "cannot explain the readings at 830 nm" in info["warning"]
    assert info["misfit"] > 2 * livedot.reconstruct(scan).info["misfit"]


def test_weights_of_the_first_format_give_the_image_that_they_always_did(monkeypatch):
    """The file is a tiny random network that 0.1.0 wrote, and the values are 0.1.0's."""
    monkeypatch.setenv("LIVEDOT_WEIGHTS", str(Path(__file__).with_name("format-1.safetensors")))
    poses = survey(60)
    readings = halfspace.readings(0.006 + 4e-5 * poses[:, 0], 1.0, DEFAULT_PROBE)
    volume = livedot.reconstruct(Scan.from_readings(poses, 830, readings))
    voxels = 0, [2, 12, 20], [5, 12, 3], [1, 6, 10]
    np.testing.assert_allclose(volume.mua[voxels], [0.0093153, 0.0064553, 0.0115937], rtol=1e-3)
    np.testing.assert_allclose(volume.musp[voxels], [1.984955, 1.135577, 1.125459], rtol=1e-3)
    assert "misfit" not in volume.info


def test_another_probe_is_refused_with_the_training_command():
    probe = Probe(channels=[Channel(source_mm=(0, 0), detector_mm=(25, 0), frequency_mhz=100)])
    with pytest.raises(ImageRefused, match="livedot train --probe"):
        livedot.reconstruct(scan_of(TUMOUR, survey(20), probe))


def test_a_file_that_is_not_weights_is_refused(tmp_path):
    (tmp_path / "weights").write_bytes(b"not weights")
    with pytest.raises(InputError, match="does not hold live weights"):
        LiveModel.load(tmp_path / "weights")


def test_training_and_imaging_run_the_same_network(scan):
    network = weights.read(weights.SHIPPED).network
    inputs = prepare(LiveState.of_checked(scan).views(), DEFAULT_PROBE)
    with torch.no_grad():
        imaged = network(inputs).value
    torch.testing.assert_close(network(inputs).value, imaged, rtol=1e-3, atol=0)
