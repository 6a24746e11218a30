"""The live model's accuracy.

    python benchmarks/live_accuracy.py [REFERENCE]

REFERENCE holds the folders survey, freehand, lumpy and phantom, in the layout that
`livedot simulate` writes. Without it, only the rows on our own simulations are printed.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import livedot
from livedot.evaluation import cases, metrics
from livedot.evaluation.cases import Simulation
from livedot.live.model import LiveModel
from livedot.live.state import LiveState, View
from livedot.probe import DEFAULT_PROBE
from livedot.volume import PROPERTIES

SEED = 2027
SURVEY_TARGET = "Dice ≥ 0.86; RMSE ≤ 0.60 /m and ≤ 0.88 /cm; contrast ratio 0.95-1.05"


def image(scan):
    volume = livedot.reconstruct(scan)
    return np.stack([volume.mua[0], volume.musp[0], volume.mua_sd[0], volume.musp_sd[0]])


def row(name, images, truths, target=""):
    cells = []
    for i, (factor, _) in enumerate(metrics.RMSE_UNITS.values()):
        pairs = [(found[i], true[i]) for found, true in zip(images, truths, strict=True)]
        scores = [metrics.score(*pair) for pair in pairs if metrics.has_anomaly(pair[1])]
        cells.append(np.mean([(s.dice, factor * s.rmse, s.contrast_ratio) for s in scores], axis=0))
    dice, rmse, contrast = (" / ".join(f"{x:.3f}" for x in pair) for pair in np.transpose(cells))
    print(f"| {name} | {len(images)} | {dice} | {rmse} | {contrast} | {target}", flush=True)


def miscalibrated(scan, rng):
    """3% and 1° for each channel, and 1 mm along each axis for each pose, as deviations."""
    return replace(
        scan,
        amplitude=scan.amplitude * rng.normal(1, 0.03, 3),
        phase_deg=scan.phase_deg + rng.normal(0, 1, 3),
        poses=scan.poses + rng.normal(0, [1, 1, 0], scan.poses.shape),
    )


def reference(folder):
    rng = np.random.default_rng(SEED)
    for name in ("freehand", "lumpy", "phantom", "survey"):
        files = cases.find(folder / name)
        scans = [livedot.read_scan(path) for path, _ in files]
        truths = np.array([cases.read_truth(path) for _, path in files])
        images = np.array([image(scan) for scan in scans])
        row(name, images, truths, SURVEY_TARGET * (name == "survey"))
    row("survey, first 50 tokens", [image(scan[:50]) for scan in scans], truths)
    row("survey, miscalibrated", [image(miscalibrated(scan, rng)) for scan in scans], truths)
    for i, name in enumerate(PROPERTIES):
        error, sd = np.abs(images[:, i] - truths[:, i]).ravel(), images[:, 2 + i].ravel()
        within, correlation = np.mean(error <= 1.645 * sd), np.corrcoef(error, sd)[0, 1]
        print(
            f"survey, {name}: {within:.1%} within 1.645 sd, which correlates at {correlation:.2f}"
        )
        dice = [
            metrics.dice(a[i], b[i])
            for a, b in zip(images, truths, strict=True)
            if metrics.has_anomaly(b[i])
        ]
        print("  Dice's worst, tenth centile, median:", np.quantile(dice, [0, 0.1, 0.5]).round(2))


def drawn(count, **settings):
    scans, tissues = zip(*map(Simulation(seed=SEED, **settings).draw, range(count)), strict=True)
    return scans, np.array([tissue.voxels() for tissue in tissues])


def frequencies():
    for mhz in (50, 100, 140, 200):
        scans, truths = drawn(30, probe=DEFAULT_PROBE.retuned(mhz / 100))
        row(f"own simulations, {mhz} MHz", [image(scan) for scan in scans], truths)


def cap():
    """What reading only a sample of a long scan's cells costs."""
    scans, truths = drawn(30, poses=1000)
    row("1,000 tokens, sampled", [image(scan) for scan in scans], truths)
    model, images = LiveModel.load(), []
    for scan in scans:
        state = LiveState(scan.probe)
        state.views = lambda s=scan: [View(830, s.poses, s.readings, np.ones(s.readings.shape))]
        (volume,) = model.images([state])
        images.append([volume.mua[0], volume.musp[0]])
    row("1,000 tokens, all read", images, truths)


def uniform():
    scans, truths = drawn(100, anomalies=0)
    few = np.array([image(scan[: 1 + i % 5])[:2] for i, scan in enumerate(scans)])
    error = np.sqrt(np.mean((few / truths - 1) ** 2, axis=(2, 3, 4))).mean(axis=0)
    print("uniform tissue, 1-5 tokens: RMSE {:.1%} / {:.1%} of the true value".format(*error))
    whole = np.array([image(scan)[:2] for scan in scans]).reshape(len(scans), 2, -1)
    peak = whole.max(axis=2) / np.median(whole, axis=2)
    print("uniform tissue, 200 tokens: the highest voxel over the median is")
    print(
        "  {:.2f} / {:.2f} on average, {:.2f} / {:.2f} at worst".format(*peak.mean(0), *peak.max(0))
    )


if __name__ == "__main__":
    print(
        "| scans | count | Dice | RMSE, /m and /cm | contrast ratio | target (cells are mua / musp)"
    )
    if sys.argv[1:]:
        reference(Path(sys.argv[1]))
    frequencies()
    cap()
    uniform()
