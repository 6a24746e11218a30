"""A probe's geometry, and where a pose puts it on the tissue."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from livedot.arrays import Array

MAX_CHANNELS = 256
POSE_NAMES = ("x_mm", "y_mm", "angle_deg")

Coordinate = Annotated[float, Field(ge=-200, le=200)]


class Channel(BaseModel):
    """One source and one detector, in the probe's own frame, at one modulation frequency."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    source_mm: tuple[Coordinate, Coordinate]
    detector_mm: tuple[Coordinate, Coordinate]
    frequency_mhz: float = Field(ge=0, le=2000)
    noise_floor: float | None = Field(default=None, gt=0)
    """The amplitude, in the instrument's own unit, that the detector reads in the dark."""
    saturation: float | None = Field(default=None, gt=0)
    """The amplitude, in the instrument's own unit, from which the detector is not linear."""

    @model_validator(mode="after")
    def _optodes_are_apart(self) -> Self:
        if np.hypot(*np.subtract(self.source_mm, self.detector_mm)) < 1:
            raise ValueError("source_mm and detector_mm must be at least 1 mm apart")
        if self.noise_floor and self.saturation and self.noise_floor >= self.saturation:
            raise ValueError("noise_floor must be below saturation")
        return self


class BoxySignals(BaseModel):
    """Which signal of an ISS BOXY recording each channel is, at one wavelength."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    wavelength_nm: float = Field(gt=0)
    signals: tuple[Annotated[str, Field(pattern=r"^[A-Z][1-9][0-9]{0,2}$")], ...]
    """A detector's letter and a source's number, such as "A1", for each channel in order."""


class Probe(BaseModel):
    """A list of channels, the refractive index of the tissue, and how the phases are given."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    channels: tuple[Channel, ...] = Field(min_length=1, max_length=MAX_CHANNELS)
    refractive_index: float = Field(default=1.4, ge=1, le=2)
    phase_unit: Literal["deg", "rad"] | None = None
    """Unless it is stated, tokens and tables are in degrees and a SNIRF file must name its own."""
    phase_sign: Literal["lag", "lead"] | None = None
    """A lag grows with distance, and a lead falls. Unless it is stated, phases are lags."""
    boxy: tuple[BoxySignals, ...] = Field(default=(), max_length=64)

    @model_validator(mode="after")
    def _signals_match_channels(self) -> Self:
        if any(len(entry.signals) != len(self.channels) for entry in self.boxy):
            raise ValueError("each boxy entry needs one signal for each channel")
        return self

    @property
    def lag_per_unit(self) -> float:
        """The lag, in radians, that a phase of 1 from this probe stands for."""
        size = 1.0 if self.phase_unit == "rad" else np.pi / 180
        return -size if self.phase_sign == "lead" else size

    def own_phases(self, phases: Array, unit: str) -> Array:
        """Phases that a file states to be in "deg" or "rad", in this probe's unit."""
        if unit == (self.phase_unit or "deg"):
            return phases
        return np.degrees(phases) if unit == "rad" else np.radians(phases)

    @property
    def optics(self) -> "Probe":
        """The probe of calibrated readings: its geometry, frequencies and index, and no more."""
        channels = tuple(
            Channel(source_mm=c.source_mm, detector_mm=c.detector_mm, frequency_mhz=c.frequency_mhz)
            for c in self.channels
        )
        return Probe(channels=channels, refractive_index=self.refractive_index)

    def retuned(self, scale: float) -> "Probe":
        """The same probe, with every frequency multiplied by `scale`."""
        channels = tuple(
            c.model_copy(update={"frequency_mhz": c.frequency_mhz * scale}) for c in self.channels
        )
        return self.model_copy(update={"channels": channels})

    @property
    def sources_mm(self) -> Array:
        """[channel, xy]"""
        return np.array([channel.source_mm for channel in self.channels])

    @property
    def detectors_mm(self) -> Array:
        """[channel, xy]"""
        return np.array([channel.detector_mm for channel in self.channels])

    @property
    def separations_mm(self) -> Array:
        return np.linalg.norm(self.detectors_mm - self.sources_mm, axis=1)

    @property
    def frequencies_mhz(self) -> Array:
        return np.array([channel.frequency_mhz for channel in self.channels])


DEFAULT_PROBE = Probe(
    channels=tuple(
        Channel(source_mm=(-15, 0), detector_mm=(x, 0), frequency_mhz=100) for x in (5, 15, 25)
    )
)


def place(points_mm: Array, poses: Array) -> Array:
    """Where points [point, xy] of the probe's frame lie on the tissue: [pose, point, xy].

    A pose (x_mm, y_mm, angle_deg) turns the frame counter-clockwise, then moves it.
    """
    turn = np.exp(1j * np.radians(poses[:, 2:]))
    placed = (points_mm[:, 0] + 1j * points_mm[:, 1]) * turn + poses[:, :1] + 1j * poses[:, 1:2]
    return np.stack([placed.real, placed.imag], axis=-1)
