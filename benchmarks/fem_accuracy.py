"""The slab's forward model against the exact solution, and against a mesh twice as fine.

python benchmarks/fem_accuracy.py
"""

import numpy as np

from livedot.fem.slab import Rays, Slab
from livedot.physics import paths
from livedot.physics.bulk import wrap
from livedot.physics.tissue import Anomaly, Tissue
from livedot.physics.uneven import Unevenness
from livedot.probe import DEFAULT_PROBE, place

POSES = paths.survey(np.random.default_rng(1), 200)
MEDIA = ((0.005, 1.0), (0.01, 0.7))
INCLUSIONS = {
    f"{name}, radius {radius} mm, top {top} mm": Anomaly(
        "ellipsoid", (3.7, -2.2, top + radius), (radius,) * 3, *factors
    )
    for radius, top in ((10, 5), (6, 2), (8, 12))
    for name, factors in (("mua × 2.5", (2.5, 1)), ("musp × 2", (1, 2)))
}


def rays_of(poses):
    sources = place(DEFAULT_PROBE.sources_mm, poses).reshape(-1, 2)
    detectors = place(DEFAULT_PROBE.detectors_mm, poses).reshape(-1, 2)
    return Rays(sources, detectors, np.full(len(sources), 100.0), 1.4)


def simulate(slab, rays, tissue, corrected=True):
    background = np.array([tissue.mua, tissue.musp])
    bricks = tissue.excess(list(slab.lines)).reshape(2, -1) + background[:, None]
    model = slab.model(rays, background)
    return (
        model.log_readings(bricks, background) if corrected else model.forward.log_readings(bricks)
    )


def signal(slab, rays, tissue):
    return wrap(simulate(slab, rays, tissue) - rays.exact((tissue.mua, tissue.musp)))


def uneven(slab, rays, mua_sd, seed):
    """The error of the first-order term for an uneven background, over the signal."""
    waves = Unevenness.random(np.random.default_rng(seed), mua_sd, mua_sd / 2)
    x, y, z = ((line[1:] + line[:-1]) / 2 for line in slab.lines)
    xy = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)
    background = np.array(MEDIA[seed % 2])
    bricks = background[:, None] * (1 + waves.at(xy, z).reshape(2, -1))
    logs = slab.model(rays, background).log_readings(bricks, background)
    exact = wrap(logs - rays.exact(background))
    first_order = np.log(waves.ratios(*background, POSES, DEFAULT_PROBE)).ravel()
    return np.linalg.norm(first_order - exact) / np.linalg.norm(exact)


def worst(logs, exact):
    errors = wrap(logs - exact)
    amplitude, lag = np.abs(np.expm1(errors.real)).max(), np.abs(errors.imag).max()
    return f"{amplitude:.3%} and {np.degrees(lag):.3f}°"


def main():
    rays = rays_of(POSES)
    slab = Slab.under(rays)
    print(f"{len(slab.elements.nodes_mm):,} nodes, 200 poses at random angles, 20-40 mm")
    print("uniform slab, worst error (target ≤ 1% and ≤ 0.2°)")
    for medium in MEDIA:
        tissue, exact = Tissue(*medium), rays.exact(medium)
        print(f"  {medium}: {worst(simulate(slab, rays, tissue), exact)}", end="")
        print(f"; uncorrected {worst(simulate(slab, rays, tissue, corrected=False), exact)}")
    print("training's first-order term for an uneven background, RMS error over the signal")
    for mua_sd in (0.05, 0.14):
        errors = [uneven(slab, rays, mua_sd, seed) for seed in range(6)]
        print(f"  sd {mua_sd:.0%}: {np.mean(errors):.1%} on average, {max(errors):.1%} at worst")
    fine = slab.halved()
    print(f"an inclusion's signal against {len(fine.elements.nodes_mm):,} nodes, RMS (target ≤ 5%)")
    for name, inclusion in INCLUSIONS.items():
        tissue = Tissue(*MEDIA[0], (inclusion,))
        own, finer = signal(slab, rays, tissue), signal(fine, rays, tissue)
        print(f"  {name}: {np.linalg.norm(own - finer) / np.linalg.norm(finer):.1%}", flush=True)


if __name__ == "__main__":
    main()
