"""How often the live model says that it cannot explain a scan, on our own simulations.

python benchmarks/live_misfit.py
"""

from dataclasses import replace

import numpy as np
from live_accuracy import SEED, miscalibrated

import livedot
from livedot.errors import ImageRefused
from livedot.evaluation.cases import Simulation
from livedot.live.doubts import MAX_MISFIT
from livedot.physics import paths, slab
from livedot.physics.noise import DEFAULT_NOISE, Noise
from livedot.physics.tissue import Anomaly, Tissue, random_tissue
from livedot.scan import Scan

COUNT = 60


def with_readings(scan, readings):
    return Scan.from_readings(scan.poses, 830, readings)


def wide(rng):
    """Lesions anywhere under a scan of 100 × 100 mm."""
    tissue, poses = random_tissue(rng, 3), paths.survey(rng, 600, 50)
    spread = [replace(a, centre_mm=np.multiply(a.centre_mm, [2, 2, 1])) for a in tissue.anomalies]
    readings = slab.readings(replace(tissue, anomalies=tuple(spread)), poses)
    return Scan.from_readings(poses, 830, DEFAULT_NOISE.add(readings, rng))


def vessel(rng):
    """A shape that training never saw: a strong absorber that crosses the field near the skin."""
    bar = Anomaly("box", (0, rng.uniform(-15, 15), 4), (45, 2, 2), mua_factor=25)
    poses = paths.survey(rng, 200)
    readings = slab.readings(Tissue(0.005, 1.0, (bar,)), poses)
    return Scan.from_readings(poses, 830, DEFAULT_NOISE.add(readings, rng))


def main():
    rng = np.random.default_rng(SEED)
    surveys, sweeps = (
        [Simulation(seed=SEED, path=path).draw(n)[0] for n in range(COUNT)]
        for path in ("survey", "sweep")
    )
    rows = {
        "sound: surveys": surveys,
        "sound: sweeps": sweeps,
        "sound: 20 tokens": [s[:20] for s in surveys],
        "sound: 100 mm wide": [wide(rng) for _ in range(COUNT // 3)],
        "sound: errors of 3%, 1° and 1 mm": [miscalibrated(s, rng) for s in surveys],
        "sound: twice the noise": [
            with_readings(s, Noise(0.005 * 3**0.5, 7.8e-9 * 3**0.5).add(s.readings, rng))
            for s in surveys
        ],
        "poses of other tokens": [replace(s, poses=rng.permutation(s.poses)) for s in surveys],
        "angles with the wrong sign": [replace(s, poses=s.poses * [1, 1, -1]) for s in surveys],
        "tissue moved 10 mm halfway": [
            replace(s, poses=s.poses + np.outer(np.arange(len(s)) >= len(s) // 2, [10, 0, 0]))
            for s in surveys
        ],
        "contact that loses 0-20% at each pose": [
            with_readings(s, s.readings * rng.uniform(0.8, 1, (len(s), 1))) for s in surveys
        ],
        "one channel's gain 40% off": [with_readings(s, s.readings * [1, 1.4, 1]) for s in surveys],
        "a vessel": [vessel(rng) for _ in range(COUNT // 6)],
    }
    print(f"| scans | count | median misfit | above {MAX_MISFIT:g} | refused")
    for name, scans in rows.items():
        found = []
        for scan in scans:
            try:
                found.append(livedot.reconstruct(scan).info["misfit"])
            except ImageRefused:
                continue
        flagged, refused = np.mean(np.greater(found, MAX_MISFIT)), len(scans) - len(found)
        print(f"| {name} | {len(scans)} | {np.median(found):.1f} | {flagged:.0%} | {refused}")


if __name__ == "__main__":
    main()
