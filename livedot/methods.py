"""The one path of every reconstruction method: a raw scan in, a volume out."""

from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from livedot.errors import InputError
from livedot.instrument.calibration import Calibration
from livedot.instrument.checks import Inspector
from livedot.instrument.provenance import provenance, scan_sha256
from livedot.instrument.reasons import tally
from livedot.scan import Scan
from livedot.volume import MAX_SPAN_MM, Volume

Progress = Callable[[float, str], None]
"""Is told the share of the work that is done, from 0 to 1, and what is being done."""

Method = Callable[[Scan, Progress], Volume]
"""Is given calibrated tokens, each with a reading. A rejected reading is NaN."""

# Named rather than imported, so that listing the methods loads neither torch nor a solver.
METHODS = {
    "live": "livedot.live.model:reconstruct",
    "fem": "livedot.fem.methods:fem",
    "fem-paper": "livedot.fem.methods:fem_paper",
    "hybrid": "livedot.fem.methods:hybrid",
    "transformer": "livedot.published.methods:transformer",
    "fdu-net": "livedot.published.methods:fdu_net",
}
WEIGHTS_VARIABLES = {
    "live": "LIVEDOT_WEIGHTS",
    "transformer": "LIVEDOT_TRANSFORMER_WEIGHTS",
    "fdu-net": "LIVEDOT_FDU_NET_WEIGHTS",
}
"""For each method that is a network, the environment variable that can name its weights."""


def no_progress(share: float, stage: str) -> None:
    """Ignore a report of progress."""


def require_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}: choose from {', '.join(METHODS)}")


def reconstruct(
    scan: Scan,
    method: str = "live",
    progress: Progress = no_progress,
    calibration: Calibration | None = None,
) -> Volume:
    """Calibrate and check a scan, then image it at each of its wavelengths."""
    require_method(method)
    live = method == "live"
    inspector = Inspector(scan.probe, calibration, MAX_SPAN_MM if live else np.inf)
    checked = inspector.check(scan)
    inspector.require_tissue()
    run: Method = resolve_name(METHODS[method])
    # The live model reads the sample that a stream of the same tokens would have left.
    volume = run(inspector.sampled_scan() if live else checked.accepted(), progress)
    made = {
        "method": method,
        **provenance(scan.probe, calibration, len(scan)),
        "scan_sha256": scan_sha256(scan),
        "rejected": tally(checked.flags),
    }
    return replace(volume, info={**volume.info, **made})
