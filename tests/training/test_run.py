import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from typer.testing import CliRunner

import livedot
from livedot.cli import app
from livedot.errors import InputError
from livedot.files.probe_file import probe_to_toml
from livedot.live.inputs import prepare
from livedot.live.weights import SHIPPED, read
from livedot.methods import WEIGHTS_VARIABLES
from livedot.physics import paths, slab
from livedot.physics.tissue import Tissue
from livedot.probe import Channel, Probe
from livedot.scan import Scan
from livedot.training import batches, corpus, live, published, run
from livedot.training.live import BATCH
from livedot.training.loss import loss
from livedot.training.run import WARM_UP_STEPS

PROBE = Probe(
    channels=[
        Channel(source_mm=(-10, 0), detector_mm=(10, 4), frequency_mhz=140),
        Channel(source_mm=(-10, 0), detector_mm=(20, -4), frequency_mhz=140),
    ]
)
RECIPE = run.Recipe(tissues=6, steps=10, seed=3)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus, "SHARD", 6)
        patch.setattr(live, "BATCH", 3)
        patch.setattr(run, "WARM_UP_STEPS", 2)
        list(run.train(folder, RECIPE, PROBE, jobs=1))
        yield folder


def test_a_stopped_run_resumes_to_the_same_weights(trained, tmp_path, monkeypatch):
    shutil.copytree(trained / "corpus", tmp_path / "corpus")
    monkeypatch.setattr(run, "CHECKPOINT_S", 0)
    for report in run.train(tmp_path, RECIPE, PROBE):
        if (report.stage, report.done) == ("training", 1):
            break
    early = read(tmp_path / RECIPE.weights_name).network
    monkeypatch.setattr(run, "CHECKPOINT_S", 1000)
    steps = [r.done for r in run.train(tmp_path, RECIPE, PROBE) if r.stage != "simulating"]
    assert steps == list(range(2, 11))
    resumed, whole = (
        safetensors.numpy.load_file(f / RECIPE.weights_name) for f in (tmp_path, trained)
    )
    for name, values in whole.items():
        np.testing.assert_allclose(resumed[name], values, atol=1e-6)

    data = corpus.load(trained / "corpus", RECIPE.tissues)
    examples = [batches.plain(data, tissue, PROBE) for tissue in range(1, 6)]
    inputs = prepare([example.view for example in examples], PROBE)
    truth = torch.tensor(data.background[1:]), torch.tensor(data.contrast[1:]).float(), 1
    late = read(trained / RECIPE.weights_name).network
    assert loss(late(inputs), *truth) < loss(early(inputs), *truth)


def test_trained_weights_serve_their_probe(trained, monkeypatch):
    monkeypatch.setenv("LIVEDOT_WEIGHTS", str(trained / RECIPE.weights_name))
    poses = paths.survey(np.random.default_rng(0), 40)
    scan = Scan.from_readings(poses, 800, slab.readings(Tissue(0.005, 1.0), poses, PROBE), PROBE)
    volume = livedot.reconstruct(scan)
    assert volume.info["weights"] == read(trained / RECIPE.weights_name).sha256
    assert np.median(volume.musp) == pytest.approx(1.0, rel=0.2)


def test_training_leaves_the_callers_arithmetic_alone(trained):
    assert np.finfo(float).tiny / 2 > 0


def test_two_processes_under_torchrun_learn_what_one_does(trained, tmp_path, monkeypatch):
    for name in ("one", "two"):
        shutil.copytree(trained / "corpus", tmp_path / name / "corpus")
    (tmp_path / "probe.toml").write_text(probe_to_toml(PROBE))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    train = "livedot train --probe probe.toml --tissues 6 --steps 1 --out two"
    command = [sys.executable, *f"-m {torchrun} -m {train}".split()]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    assert subprocess.check_output(command, cwd=tmp_path, env=env).count(b"Wrote") == 1

    monkeypatch.setattr(live, "BATCH", BATCH)
    monkeypatch.setattr(run, "WARM_UP_STEPS", WARM_UP_STEPS)
    list(run.train(tmp_path / "one", run.Recipe(6, 1), PROBE))
    one, two = (
        safetensors.numpy.load_file(tmp_path / f / "checkpoint.safetensors") for f in ("one", "two")
    )
    gradients = [name for name in one if name.startswith("stage.0.") and ".covariance." in name]
    assert gradients
    for name in gradients:
        assert np.linalg.norm(two[name] - one[name]) <= 0.1 * np.linalg.norm(one[name])


def test_a_run_can_start_from_earlier_weights_that_fit_its_probe(trained, tmp_path):
    shutil.copytree(trained / "corpus", tmp_path / "corpus")
    earlier = trained / RECIPE.weights_name
    with pytest.raises(InputError, match="another number of channels"):
        next(run.train(tmp_path, run.Recipe(6, 1, start=SHIPPED), PROBE))
    list(run.train(tmp_path, run.Recipe(6, 1, start=earlier), PROBE))
    before, after = (
        read(path).network.head_fine.weight for path in (earlier, tmp_path / earlier.name)
    )
    assert 0 < (after - before).norm() < 0.1 * before.norm()


@pytest.mark.parametrize("method", ["transformer", "fdu-net"])
def test_a_published_network_is_trained_in_stages_and_then_used(
    trained, tmp_path, monkeypatch, method
):
    monkeypatch.setattr(published, "BATCH", 2)
    (tmp_path / "probe.toml").write_text(probe_to_toml(PROBE))
    options = f"--method {method} --tissues 6 --steps 10 --jobs 1 --probe probe.toml --out ."
    monkeypatch.chdir(tmp_path)
    printed = CliRunner().invoke(app, ["train", *options.split()], catch_exceptions=False).stdout
    assert f"Set {WEIGHTS_VARIABLES[method]} " in printed
    last_but_one = "fd-net" if method == "fdu-net" else "encoder"
    readings = slab.readings(Tissue(0.005, 1.0), paths.grid(), PROBE)
    scan, images = Scan.from_readings(paths.grid(), 800, readings, PROBE), []
    for name in (f"after-{last_but_one}", method):
        monkeypatch.setenv(WEIGHTS_VARIABLES[method], f"{name}.safetensors")
        images.append(livedot.reconstruct(scan, method).mua)
    assert np.isfinite(images).all()
    assert not np.array_equal(*images)


def test_only_networks_can_be_trained(tmp_path):
    with pytest.raises(InputError, match="choose from live, transformer, fdu-net"):
        next(run.train(tmp_path, run.Recipe(6, 1, method="fem")))


def test_a_folder_holds_one_run(trained):
    with pytest.raises(InputError, match="differs in seed"):
        next(run.train(trained, run.Recipe(6, 10, seed=4), PROBE))


def test_a_corpus_too_large_for_memory_is_refused(tmp_path):
    with pytest.raises(InputError, match="at most"):
        next(run.train(tmp_path, run.Recipe(10**7, 1)))
