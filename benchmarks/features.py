"""The time of each feature through each interface, at the usual size and at ten times that.

    python benchmarks/features.py [--only WORD] [--skip WORD] [--cpu]

The usual size is 200 tokens, a volume of 25 × 25 × 12 voxels at three wavelengths, 100,000 photons,
10 sources, a mesh of 1,500 nodes, 3 visits or 20 stored scans. Each step but the commands and the
slow images is run twice, and timed the second time. A command's time includes starting Python.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial

import psutil
from feature_inputs import TOKENS, Inputs
from rig import LIVEDOT, Rig, serving, tumour_scan, upload

import livedot
from livedot.analysis.lesions import measure
from livedot.analysis.report import report
from livedot.analysis.scan_next import scan_next
from livedot.client import Client
from livedot.fem import meshed
from livedot.fem.check import check
from livedot.files.export import export
from livedot.files.scan_table import scan_to_csv
from livedot.files.snirf_writer import to_snirf
from livedot.montecarlo.locator import default_locator
from livedot.montecarlo.phantom import DEFAULT_PHANTOM
from livedot.montecarlo.transport import simulate
from livedot.server.messages import as_tokens
from livedot.store import rows

Step = tuple[str, Callable[[], object]]

JOB_METHODS = ("fem", "fem-paper", "hybrid", "transformer")
EXPORTS = ("nii.gz", "csv", "png")
QUICK_S = 0.5


def library(x: Inputs, *_: object) -> Iterator[Step]:
    yield "simulate a scan", lambda: tumour_scan(len(x.scan))
    yield "read CSV", lambda: livedot.read_scan(x.csv)
    yield "read SNIRF", lambda: livedot.read_scan(x.snirf)
    yield "write CSV", lambda: scan_to_csv(x.scan)
    yield "write SNIRF", lambda: to_snirf(x.scan)
    yield "join poses", lambda: x.track.locate(x.unplaced)
    yield "calibrate", lambda: livedot.Calibration.from_block(x.block, 0.005, 1.0)
    yield "check readings", lambda: livedot.check(x.scan)
    yield "bulk fits", lambda: livedot.fit_tokens(x.scan)
    for method in ("live", *JOB_METHODS):
        yield f"image: {method}", partial(livedot.reconstruct, x.scan, method)
    yield "check a volume", lambda: check(x.image, x.scan)
    yield "next pose", lambda: scan_next(x.scan.poses, x.scan.probe, x.image)
    yield "lesions", lambda: measure(x.volume)
    yield "report", lambda: report(x.volume, "Scan")
    yield "chromophores", lambda: livedot.unmix(x.volume)
    for kind in EXPORTS:
        yield f"export {kind}", partial(export, x.volume, kind)
    yield "mesh: simulate", lambda: meshed.simulate(x.mesh, x.array, 0.01, 1.0)
    yield "mesh: image", lambda: meshed.reconstruct(x.mesh, x.array, x.ring)
    yield "Monte Carlo", lambda: simulate(DEFAULT_PHANTOM, x.source, x.photons)
    yield "locate sources", lambda: [default_locator().locate(row) for row in x.counts]


def command_line(x: Inputs, rig: Rig, _: Client) -> Iterator[Step]:
    def run(*words: object) -> Callable[[], object]:
        command = [*LIVEDOT, *map(str, words)]
        options = {"env": rig.env, "cwd": x.folder, "capture_output": True, "text": True}
        return partial(subprocess.run, command, check=True, **options)

    def fresh() -> str:
        return f"out-{time.monotonic_ns()}"

    poses = len(x.scan)
    yield (
        "simulate a scan",
        lambda: run("simulate", "--count=1", "--poses", poses, "--out", fresh())(),
    )
    yield "write SNIRF", run("convert", x.csv, "out.snirf")
    yield "calibrate", run("calibrate", x.block_file, "--properties", "830=0.005,1")
    yield "check readings", run("check", x.csv)
    yield "bulk fits", run("bulk", x.csv)
    for method in ("live", "fem"):
        yield f"image: {method}", run("reconstruct", x.csv, "--method", method, "--out", "out")
    yield "check a volume", run("residual", x.csv, x.image_file)
    yield "lesions", run("lesions", x.volume_file)
    yield "report", run("report", x.volume_file, "--out", "out.html")
    yield "chromophores", run("export", x.volume_file, "out.npz", "--quantity", "chromophores")
    for kind in EXPORTS:
        yield f"export {kind}", run("export", x.volume_file, f"out.{kind}")
    tissue = ("--mua=0.01", "--musp=1")
    yield "mesh: simulate", run("mesh", "simulate", x.mesh_file, *tissue, "--out", "out.paa")
    yield "mesh: image", run("mesh", "reconstruct", x.mesh_file, x.paa, "--out", "out.vtu")
    yield "Monte Carlo", run("source", "simulate", "--at", 2, 3, 1, "--photons", x.photons)
    yield "locate sources", run("source", "locate", x.counts_file)
    yield "list scans", run("scans", "list")
    yield "visits", run("visits", x.subject)
    yield "send tokens", run("replay", x.csv, "--rate=0")
    yield "backup", lambda: run("backup", fresh())()


def rest(x: Inputs, _: Rig, client: Client) -> Iterator[Step]:
    def get(path: str, **params: object) -> Callable[[], object]:
        return partial(client.request, "GET", f"/scans/{x.id}/{path}", params=params)

    def post(path: str, body: object) -> object:
        return client.request("POST", path, body)

    def image(method: str) -> object:
        return client.job_volume(client.reconstruct(x.id, method))

    tokens = {"tokens": as_tokens(1, rows.from_scan(x.scan))}
    for token in tokens["tokens"]:
        del token["time_s"]
    request = {"source": x.source.model_dump(), "photons": x.photons}
    yield "list scans", client.scans
    yield "visits", lambda: client.request("GET", "/visits", params={"subject": x.subject})
    yield "send tokens", lambda: post(f"/scans/{client.create_scan()}/tokens", tokens)
    yield "read CSV", lambda: client.upload(x.csv)
    yield "read SNIRF", lambda: client.upload(x.snirf)
    yield "write CSV", get("file")
    yield "write SNIRF", get("file", format="snirf")
    yield "calibrate", lambda: client.calibrate("block", x.block_id, 0.005, 1.0)
    yield "check readings", get("checks")
    yield "bulk fits", get("bulk")
    # Asking for the image at a token makes the worker start afresh.
    yield "image: live", get("volume", last_seq=len(x.scan) - 1)
    for method in JOB_METHODS:
        yield f"image: {method}", partial(image, method)
    yield "check a volume", lambda: client.wait_for_job(client.check_volume(x.id))
    yield "next pose", get("next-pose")
    yield "lesions", get("lesions", reconstruction="truth")
    yield "report", get("report", reconstruction="truth")
    yield "chromophores", get("truth", quantity="chromophores")
    for kind in EXPORTS:
        yield f"export {kind}", get("truth", format=kind)
    yield "Monte Carlo", lambda: client.wait_for_job(client.simulate_photons(request))
    yield (
        "locate sources",
        lambda: [post("/sources/locate", {"counts": c}) for c in x.counts.tolist()],
    )


def websocket(x: Inputs, _: Rig, client: Client) -> Iterator[Step]:
    def join_poses() -> None:
        with client.pose_stream(scan_id := upload(client, x.unplaced)) as poses:
            poses.send_track(x.track)
        next(client.frames(scan_id))

    def frame_of_one_more(extras: list[str]) -> Callable[[], object]:
        stream = client.stream(scan_id := upload(client, x.scan))
        frames = client.frames(scan_id, extras)

        def step() -> None:
            stream.send_scan(x.scan[:1])
            wanted = stream.flush()
            next(frame for frame in frames if frame.last_seq == wanted)

        return step

    yield "send tokens", lambda: upload(client, x.scan)
    yield "join poses", join_poses
    yield "image: live", lambda: next(client.frames(upload(client, x.scan)))
    yield "a token's frame", frame_of_one_more([])
    yield "a token's frame, with bulk map", frame_of_one_more(["bulk"])


INTERFACES = {"library": library, "command": command_line, "REST": rest, "WebSocket": websocket}


def cpu_s(rig: Rig | None) -> float:
    """Of this process, the commands that it has run, and the service's processes."""
    service = psutil.Process(rig.process.pid).children(recursive=True) if rig else []
    return time.process_time() + sum(os.times()[2:4]) + sum(sum(p.cpu_times()[:4]) for p in service)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="rows whose interface or feature has this word")
    parser.add_argument("--skip", action="append", default=[], help="and not this one")
    parser.add_argument("--cpu", action="store_true", help="all processes' CPU time, if busy")
    options = parser.parse_args()
    table: dict[str, dict[str, list[str]]] = {}
    with serving() as rig, rig.client() as client:

        def timed(step: Callable[[], object], interface: str) -> float:
            clock = time.perf_counter
            if options.cpu:
                clock = partial(cpu_s, rig if interface in ("REST", "WebSocket") else None)
            began = clock()
            step()
            return clock() - began

        for size in (1, 10):
            inputs = Inputs(size, rig.folder / f"{TOKENS * size}", client)
            for interface, steps in INTERFACES.items():
                for feature, step in steps(inputs, rig, client):
                    row = f"{interface} {feature}"
                    if options.only not in row or any(word in row for word in options.skip):
                        continue
                    # The first call of a step pays for imports, except in a command.
                    took = timed(step, interface)
                    if interface != "command" and (took < QUICK_S or "image" not in feature):
                        took = timed(step, interface)
                    figure = f"{1000 * took:.0f}" if took >= 0.01 else f"{1000 * took:.1f}"
                    table.setdefault(feature, {}).setdefault(interface, []).append(figure)
                    print(f"{size:2} × {row:44} {figure:>8} ms", flush=True)

    print(f"\n| ms: usual / ten times | {' | '.join(INTERFACES)} |\n|---|---|---|---|---|")
    for feature, found in table.items():
        cells = (" / ".join(found.get(interface, [])) for interface in INTERFACES)
        print(f"| {feature} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
