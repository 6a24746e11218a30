"""Folders of scans with known truth: NAME.csv, and NAME.truth.npz beside it."""

import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from livedot import parallel
from livedot.arrays import Array
from livedot.errors import InputError
from livedot.files.atomic import replacing
from livedot.files.claim import claim
from livedot.files.scan_table import write_scan
from livedot.physics import paths, slab
from livedot.physics.noise import DEFAULT_NOISE
from livedot.physics.tissue import Tissue, random_tissue
from livedot.probe import DEFAULT_PROBE, Probe
from livedot.scan import Scan
from livedot.volume import DEFAULT_X_MM, DEFAULT_Y_MM, DEFAULT_Z_MM, PROPERTIES

TRUTH_SUFFIX = ".truth.npz"
MAX_POSES = 100_000
_POSES_AT_ONCE = 4096
_SCANS_A_PROCESS = 12
"""Starting a process costs about as much as this many scans."""


@dataclass(frozen=True)
class Simulation:
    """How a folder's scans are drawn. Each depends on this and on its own number alone."""

    poses: int = 200
    seed: int = 0
    path: Literal["survey", "sweep", "grid"] = "survey"
    anomalies: int | None = None
    """From 1 to 5 at random, unless it is given."""
    wavelength_nm: float = 830.0
    probe: Probe = DEFAULT_PROBE

    def __post_init__(self) -> None:
        if not 1 <= self.poses <= MAX_POSES:
            raise InputError(f"a simulated scan has from 1 to {MAX_POSES:,} poses")
        if not 0 < self.wavelength_nm < np.inf:
            raise InputError("the wavelength must be above 0")

    def draw(self, number: int) -> tuple[Scan, Tissue]:
        # The last word keeps these tissues apart from a training corpus of the same seed.
        rng = np.random.default_rng([self.seed, number, 2])
        tissue = random_tissue(rng, self.anomalies)
        if self.path == "grid":
            poses = paths.grid()
        else:
            poses = (paths.survey if self.path == "survey" else paths.sweep)(rng, self.poses)
        parts = np.array_split(poses, -(-len(poses) // _POSES_AT_ONCE))
        clean = np.vstack([slab.readings(tissue, part, self.probe) for part in parts])
        readings = DEFAULT_NOISE.add(clean, rng)
        return Scan.from_readings(poses, self.wavelength_nm, readings, self.probe), tissue


def simulate(
    folder: Path, count: int, simulation: Simulation, jobs: int | None = None
) -> Iterator[int]:
    """Write the scans that `folder` lacks. Yields how many it holds, as that grows."""
    probe = simulation.probe.model_dump(mode="json")
    claim(folder / ".simulation.json", asdict(simulation) | {"probe": probe})
    missing = [n for n in range(count) if not all(path.exists() for path in _files(folder, n))]
    yield count - len(missing)
    jobs = jobs or min(parallel.usable_cores(), 1 + len(missing) // _SCANS_A_PROCESS)
    made = parallel.each(partial(_write, folder, simulation), missing, jobs)
    for held, _ in enumerate(made, count - len(missing) + 1):
        yield held


def find(folder: Path) -> list[tuple[Path, Path]]:
    """Each scan's file and its truth's."""
    truths = sorted(path for path in folder.iterdir() if path.name.endswith(TRUTH_SUFFIX))
    if not truths:
        raise InputError(f"{folder} has no NAME{TRUTH_SUFFIX}: `livedot simulate` writes some")
    return [
        (path.with_name(path.name.removesuffix(TRUTH_SUFFIX) + ".csv"), path) for path in truths
    ]


def read_truth(path: Path) -> Array:
    """[property, x, y, z] on the default volume."""
    try:
        with path.open("rb") as file:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            truth = np.stack([arrays[name] for name in PROPERTIES]).astype(float)
    except (KeyError, ValueError, zipfile.BadZipFile):
        raise InputError(f"{path} is not an .npz file with mua and musp of one shape") from None
    shape = (len(DEFAULT_X_MM), len(DEFAULT_Y_MM), len(DEFAULT_Z_MM))
    if truth.shape[1:] != shape or not np.all(np.isfinite(truth) & (truth > 0)):
        raise InputError(f"{path}: mua and musp must be positive, with the shape {shape}")
    return truth


def _files(folder: Path, number: int) -> tuple[Path, Path]:
    return folder / f"{number:03d}.csv", folder / f"{number:03d}{TRUTH_SUFFIX}"


def _write(folder: Path, simulation: Simulation, number: int) -> None:
    scan, tissue = simulation.draw(number)
    scan_path, truth_path = _files(folder, number)
    write_scan(scan, scan_path)
    mua, musp = tissue.voxels()
    with replacing(truth_path) as file:
        np.savez_compressed(file, mua=mua, musp=musp, background=[tissue.mua, tissue.musp])
