import json
import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest

import livedot
from livedot.client import JobFailed, ServiceError
from livedot.fem.check import check as check_in_library
from livedot.scan import Scan
from livedot.workers.job_runner import MAX_STARTS

LONG_SIMULATION = {"source": {"position_mm": [0, 0, 0]}, "photons": 10**8}


def upload(client, scan, scan_id=None):
    scan_id = scan_id or client.create_scan()
    with client.stream(scan_id) as stream:
        stream.send_scan(scan)
    return scan_id


def solver(running):
    """The job worker's child, if it has one now."""
    for child in running.child("job-worker").children():
        with suppress(psutil.Error):
            if "spawn_main" in " ".join(child.cmdline()):
                return child
    return None


def test_a_job_goes_from_rest_to_its_result_and_can_be_checked(http, client, plain_scan):
    scan = plain_scan(24)
    scan_id = upload(client, scan)
    answer = http.post(f"/scans/{scan_id}/reconstructions", json={"method": "fem"})
    assert answer.status_code == 202
    job_id = answer.json()["id"]
    volume = client.job_volume(job_id)

    job = http.get(f"/reconstructions/{job_id}").json()
    assert (job["state"], job["progress"], job["starts"], job["last_seq"]) == ("done", 1, 1, 24)
    assert job["result"]["fits"][0]["residuals"] and volume.info["scan_id"] == scan_id
    np.testing.assert_allclose(volume.mua, livedot.reconstruct(scan, "fem").mua, rtol=1e-3)
    assert client.cancel_job(job_id)["state"] == "done"

    check = client.wait_for_job(client.check_volume(scan_id, job_id))
    (expected,) = check_in_library(volume, scan)["wavelengths"]
    assert check["result"]["wavelengths"] == [pytest.approx(expected, rel=1e-3)]
    assert [job["id"] for job in client.jobs(scan_id)] == [check["id"], job_id]
    assert [job["id"] for job in http.get(f"/scans/{scan_id}/reconstructions").json()] == [job_id]

    client.delete_scan(scan_id)
    assert http.get(f"/reconstructions/{job_id}").status_code == 404


def test_the_papers_networks_run_as_jobs(client, plain_scan):
    scan = plain_scan(24)
    scan_id = upload(client, scan)
    volume = client.job_volume(client.reconstruct(scan_id, "transformer"))
    np.testing.assert_allclose(volume.mua, livedot.reconstruct(scan, "transformer").mua, rtol=1e-3)
    with pytest.raises(JobFailed, match="fdu-net reads only a grid of 12 × 12"):
        client.wait_for_job(client.reconstruct(scan_id, "fdu-net"))


def test_what_cannot_be_run_is_refused_or_fails_with_its_reason(http, client, plain_scan):
    scan_id = client.create_scan()
    path = f"/scans/{scan_id}/reconstructions"
    assert "no tokens" in http.post(path, json={}).json()["error"]
    assert http.post("/scans/none/reconstructions", json={}).status_code == 404
    assert http.post("/simulations", json={"photons": 5}).json()["field"] == "source"
    assert http.get("/reconstructions/none").status_code == 404

    scan = plain_scan(20)
    counts = Scan(scan.poses, scan.wavelength_nm, 1e9 * scan.amplitude, scan.phase_deg)
    upload(client, counts, scan_id)
    assert http.post(path, json={"method": "magic"}).json()["field"] == "method"
    assert http.post(f"/scans/{scan_id}/volume-checks", json={"volume": "truth"}).status_code == 404
    job_id = client.reconstruct(scan_id)
    with pytest.raises(JobFailed, match="calibrat"):
        client.wait_for_job(job_id)
    assert client.job(job_id)["starts"] == 1
    assert http.get(f"/reconstructions/{job_id}/volume").status_code == 409


def test_a_simulation_holds_up_no_reconstruction_and_can_be_cancelled(client, plain_scan, until):
    long = client.simulate_photons(LONG_SIMULATION)
    short = client.simulate_photons(LONG_SIMULATION | {"photons": 2000})
    until(lambda: client.job(long)["state"] == "running")
    client.wait_for_job(client.reconstruct(upload(client, plain_scan(12))))
    assert client.job(short)["state"] == "queued"
    assert client.cancel_job(long)["state"] == "cancelled"
    assert sum(client.wait_for_job(short)["result"]["counts"]) > 0
    assert client.job(long)["result"] is None


def test_the_command_line(service, client, plain_scan, tmp_path):
    def jobs(*words):
        place = ["--url", service.url, "--data-dir", service.data_dir]
        command = [sys.executable, "-m", "livedot", "jobs", *words, *place]
        return subprocess.check_output(command, text=True)

    scan_id = upload(client, plain_scan(12))
    job = json.loads(jobs("reconstruct", scan_id, "--out", tmp_path / "fem.npz"))
    assert livedot.read_volume(tmp_path / "fem.npz").info["method"] == job["method"] == "fem"
    assert jobs("list", scan_id).split()[::3] == [job["id"], scan_id]
    assert jobs("cancel", job["id"]).strip() == "done"


def test_jobs_outlive_their_workers(start, plain_scan, until):
    running = start(live_workers=0, max_queued_jobs=3)
    scan = plain_scan(24)
    with running.client() as client:
        # With its child stopped, the worker holds the first job, and the others wait.
        until(lambda: solver(running)).suspend()
        scan_id = upload(client, scan[:12])
        first, cancelled, poison = (client.reconstruct(scan_id) for _ in range(3))
        with pytest.raises(ServiceError, match="limit") as refusal:
            client.reconstruct(scan_id)
        assert refusal.value.status == 429
        upload(client, scan[12:], scan_id)
        client.cancel_job(cancelled)
        client.cancel_job(poison)
        until(lambda: client.job(first)["state"] == "running")

        running.child("job-worker").kill()
        assert client.job_volume(first).info["last_seq"] == 12
        assert client.job(first)["starts"] == 2
        assert (client.job(cancelled)["state"], client.job(cancelled)["starts"]) == ("cancelled", 0)

        child = until(lambda: solver(running))
        child.suspend()
        poison = client.reconstruct(scan_id)
        for starts in range(1, MAX_STARTS + 1):
            until(lambda starts=starts: client.job(poison)["starts"] == starts)
            child.kill()
            child = until(lambda old=child: (new := solver(running)) != old and new)
            child.suspend()
        with pytest.raises(JobFailed, match=f"crashed {MAX_STARTS} times: its process"):
            client.wait_for_job(poison)

        # A worker that is asked to stop hands its job back, and that is no crash.
        held = client.reconstruct(scan_id)
        until(lambda: client.job(held)["state"] == "running")
        running.child("job-worker").terminate()
        until(lambda: client.job(held)["starts"] == 0)

    family = psutil.Process(running.process.pid).children(recursive=True)
    running.process.terminate()
    assert running.process.wait(60) == 0
    until(lambda: not psutil.wait_procs(family, 0)[1])
