"""Commands that simulate scans, train networks and score methods."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from livedot.cli.progress import bar
from livedot.cli.recording import ProbeFile

if TYPE_CHECKING:
    from livedot.probe import Probe

commands = typer.Typer()

Folder = Annotated[Path, typer.Option(help="The run's folder. Repeat the command to resume.")]
Seed = Annotated[int, typer.Option(min=0)]
Jobs = Annotated[
    int | None, typer.Option(min=1, help="Processes that simulate; all cores if unset.")
]

REPORT_TOKENS = [1, 5, 10, 25, 50, 100, 150]


class Route(StrEnum):
    SURVEY = "survey"
    SWEEP = "sweep"
    GRID = "grid"


@commands.command()
def simulate(
    out: Folder,
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many scans.")] = 10,
    poses: Annotated[int, typer.Option(help="Poses in each scan.")] = 200,
    seed: Seed = 0,
    path: Annotated[
        Route, typer.Option(help="Random poses, sweeps by hand, or fdu-net's grid of 144.")
    ] = Route.SURVEY,
    anomalies: Annotated[
        int | None, typer.Option(min=0, max=10, help="In each tissue; 1 to 5 if unset.")
    ] = None,
    wavelength_nm: Annotated[float, typer.Option(help="What the tokens are labelled.")] = 830,
    probe: ProbeFile = None,
    jobs: Jobs = None,
) -> None:
    """Write noisy scans of random tissues, as NAME.csv with NAME.truth.npz."""
    from livedot.evaluation import cases

    simulation = cases.Simulation(poses, seed, path.value, anomalies, wavelength_nm, _read(probe))
    with bar() as show:
        for held in cases.simulate(out, count, simulation, jobs):
            show("simulating", held, count)


@commands.command()
def train(
    out: Folder,
    probe: ProbeFile = None,
    tissues: Annotated[int, typer.Option(min=2, help="How many tissues to simulate.")] = 2000,
    steps: Annotated[int, typer.Option(min=1, help="How many batches to learn from.")] = 2400,
    seed: Seed = 0,
    method: Annotated[str, typer.Option(help="live, transformer or fdu-net.")] = "live",
    start: Annotated[
        Path | None, typer.Option(help="Live weights to go on from, in place of random ones.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Simulate tissues and train a network on them, on CUDA where there is one."""
    from livedot.methods import WEIGHTS_VARIABLES
    from livedot.training import run

    recipe = run.Recipe(tissues, steps, seed, method, start)
    report = None
    with bar() as show:
        note = ""
        for report in run.train(out, recipe, _read(probe), jobs):
            show(report.stage, report.done, report.total)
            if report.note != note:
                note = report.note
                typer.echo(f"step {report.done}, on held-out tissues: {note}")
    if report:
        written = out / recipe.weights_name
        typer.echo(f"Wrote {written}. Set {WEIGHTS_VARIABLES[method]} to that path to use it.")


@commands.command()
def evaluate(
    folder: Annotated[Path, typer.Argument(help="Scans as NAME.csv with NAME.truth.npz.")],
    method: Annotated[
        list[str] | None, typer.Option(help="Repeat it to compare methods; live if unset.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Also write a report with plots here.")] = None,
    tokens: Annotated[
        list[int] | None,
        typer.Option(min=1, help="For the report, also image this many first tokens. Repeatable."),
    ] = None,
    probe: ProbeFile = None,
) -> None:
    """Print the RMSE, Dice and contrast ratio of each method on scans with known truth."""
    from livedot.evaluation import cases, report, study
    from livedot.methods import require_method

    methods = list(dict.fromkeys(method or ["live"]))
    for name in methods:
        require_method(name)
    first_tokens = sorted(set(tokens or (REPORT_TOKENS if out else [])))
    files, results = cases.find(folder), []
    with bar() as show:
        for done, found in enumerate(study.run(files, methods, first_tokens, _read(probe)), 1):
            results += found
            show("scoring", done, len(files))
    typer.echo(report.tables(results), nl=False)
    if out:
        typer.echo(f"\nWrote {report.write(results, out)}")


def _read(probe: Path | None) -> "Probe":
    from livedot.files.probe_file import read_probe
    from livedot.probe import DEFAULT_PROBE

    return read_probe(probe) if probe else DEFAULT_PROBE
