"""The reasons to distrust a network's image, in words for the operator."""

from collections.abc import Iterable

from livedot.arrays import Array

FAMILIAR = {"mua": (0.0007, 0.015), "musp": (0.3, 2.0)}
"""Backgrounds, in 1/mm: those of the training tissues, with a margin."""
MAX_MISFIT = 2.5
"""About one in a hundred held-out training scans, with all their faults, is above it."""


def unfamiliar(background: Array, wavelength_nm: float) -> str | None:
    """`background` is (mua, musp)."""
    for value, (name, (low, high)) in zip(background, FAMILIAR.items(), strict=True):
        if not low <= value <= high:
            return (
                f"The background's {name} at {wavelength_nm:g} nm is {value:.2g} /mm, and the "
                f"model knows {low:g} to {high:g}. It may miss or misplace lesions: confirm with "
                "the fem method."
            )
    return None


def unexplained(misfit: float, wavelength_nm: float) -> str | None:
    if misfit <= MAX_MISFIT:
        return None
    return (
        f"The model cannot explain the readings at {wavelength_nm:g} nm: they miss its picture by "
        f"{misfit:.1f} times the usual. Check the tracker, the contact and the calibration, and "
        "confirm with the fem method."
    )


def as_info(warnings: Iterable[str | None]) -> dict[str, str]:
    """The first of them, for a volume's `info`."""
    return next(({"warning": warning} for warning in warnings if warning), {})
