from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse.linalg
import skfem
from scipy.special import iv, ivp
from skfem.helpers import dot, grad

from livedot.errors import InputError
from livedot.fem import forward, meshed
from livedot.fem.elements import Elements
from livedot.fem.fixed import FixedArray, Optodes
from livedot.fem.mesh import Mesh
from livedot.fem.slab import Rays, Slab
from livedot.physics import halfspace, paths, slab
from livedot.physics.bulk import wrap
from livedot.physics.diffusion import boundary_factor, diffusion_coefficient, modulation
from livedot.physics.tissue import Anomaly, Tissue
from livedot.physics.uneven import Unevenness
from livedot.probe import DEFAULT_PROBE, place

MEDIUM = np.array([0.01, 1.0])


def uneven(count, seed=0):
    return MEDIUM[:, None] * np.random.default_rng(seed).uniform(0.5, 2, (2, count))


def surface_pair(frequency_mhz=100):
    return FixedArray(
        Optodes([[14, 17, 0]]), Optodes([[34, 19, 0], [27, 30, 0]]), None, frequency_mhz
    )


def default_rays(poses):
    ends = (
        place(p, poses).reshape(-1, 2)
        for p in (DEFAULT_PROBE.sources_mm, DEFAULT_PROBE.detectors_mm)
    )
    return Rays(*ends, np.full(3 * len(poses), 100.0), 1.4)


@pytest.mark.parametrize("frequency", [0, 100])
def test_a_disc_converges_on_the_closed_form_at_second_order(disc, frequency):
    d = diffusion_coefficient(*MEDIUM)
    k = np.sqrt((MEDIUM[0] - 1j * modulation(frequency, 1.4)) / d)
    # By the Wronskian, a source at the centre gives this at the rim.
    zb = 2 * boundary_factor(1.4) * d
    exact = zb / (2 * np.pi * d * 40 * (iv(0, 40 * k) + zb * k * ivp(0, 40 * k)))
    array = FixedArray(Optodes([[0, 0]], exact=True), Optodes([[40, 0]]), None, frequency)
    errors = [
        abs(meshed.simulate(disc(n), array, *MEDIUM).readings[0, 0] / exact - 1) for n in (4, 5, 6)
    ]
    assert np.all(-np.diff(np.log2(errors)) > 1.6)
    assert errors[-1] < 0.01


def test_tetrahedra_converge_on_the_half_space(box):
    array = FixedArray(Optodes([[16, 16, 0]]), Optodes([[32, 16, 0]]))
    medium = 0.03, 0.47
    exact = halfspace.log_fluence(*medium, 16, 100, 1.4)
    readings = [
        meshed.simulate(box(step, (48, 32, 24)), array, *medium).readings for step in (4, 2)
    ]
    coarse, fine = np.abs(np.log(readings).ravel() - exact)
    assert fine < coarse / 2.5
    assert fine < 0.08


def test_the_fields_match_scikit_fem_and_superlu(box):
    made = box(4)
    shaken = made.nodes_mm + np.random.default_rng(0).uniform(-0.5, 0.5, made.nodes_mm.shape)
    mesh, tissue = Mesh(shaken, made.elements), uneven(len(made.elements))
    other = skfem.MeshTet(shaken.T.copy(), made.elements.T.copy())
    inside, skin = (
        skfem.Basis(other, skfem.ElementTetP1()),
        skfem.FacetBasis(other, skfem.ElementTetP1()),
    )
    stiffness = skfem.BilinearForm(lambda u, v, w: w.d * dot(grad(u), grad(v)))
    share = skfem.LinearForm(lambda v, w: w.c * v)
    across = np.ones(inside.dx.shape)
    lumped = share.assemble(inside, c=tissue[0][:, None] * across)
    lumped = lumped - 1j * modulation(100, 1.4) * share.assemble(inside, c=1.0)
    lumped += share.assemble(skin, c=1 / (2 * boundary_factor(1.4)))
    matrix = stiffness.assemble(inside, d=diffusion_coefficient(*tissue)[:, None] * across)
    matrix = (matrix + scipy.sparse.diags_array(lumped)).tocsc()

    optodes = surface_pair().on(mesh, 1.0)[1]
    ours = forward.Forward(
        Elements.of_mesh(mesh), optodes, np.array([[0, 1]]), np.array([100]), 1.4
    )
    expected = scipy.sparse.linalg.spsolve(matrix, optodes.T.toarray())
    np.testing.assert_allclose(ours.fields(tissue, 100), expected, rtol=2e-3)


@pytest.mark.parametrize("step", [6, 3])
def test_source_and_detector_can_change_places(box, step):
    mesh = box(step)
    optodes = Optodes([[9, 9, 1], [40, 22, 2.5], [20, 31, 17]], exact=True)
    readings = meshed.simulate(
        mesh, FixedArray(optodes, optodes), *uneven(len(mesh.elements))
    ).readings
    np.testing.assert_allclose(readings.reshape(3, 3), readings.reshape(3, 3).T, rtol=1e-4)


@pytest.mark.parametrize("frequency", [0, 100])
@pytest.mark.parametrize("shape", [("disc", 3), ("disc", 4), ("box", 6), ("box", 4)])
def test_the_jacobian_matches_finite_differences(request, ring, shape, frequency):
    mesh = request.getfixturevalue(shape[0])(shape[1])
    array = (
        replace(ring, frequency_mhz=frequency) if mesh.dimension == 2 else surface_pair(frequency)
    )
    tissue = uneven(len(mesh.elements))
    # The sources must stay put while the tissue changes.
    sources = array.sources.on(mesh, 1.0, "source")[0]
    array = replace(array, sources=Optodes(sources, exact=True))
    slopes = meshed.jacobian(mesh, array, *tissue)
    for index in (0, 1):
        nudge = np.zeros_like(tissue)
        nudge[index] = 0.02 * tissue[index] * np.random.default_rng(1).random(tissue.shape[1])
        up, down = (meshed.simulate(mesh, array, *tissue + s * nudge).readings[0] for s in (1, -1))
        np.testing.assert_allclose(
            slopes[index] @ nudge[index], np.log(up / down) / 2, rtol=0.01, atol=2e-5
        )


def test_a_uniform_slab_gives_the_published_values_at_any_angle():
    rays = default_rays(paths.survey(np.random.default_rng(0), 8))
    mesh, background = Slab.under(rays), np.array([0.005, 1.0])
    tissue = np.repeat(background[:, None], mesh.elements.volume.shape[1], axis=1)
    logs = mesh.model(rays, background).log_readings(tissue, background).reshape(-1, 3)
    assert np.abs(np.exp(logs.real) / [8.586e-5, 1.0209e-5, 1.5596e-6] - 1).max() < 1e-3
    assert np.abs(np.degrees(logs.imag) - [29.58, 48.12, 67.20]).max() < 0.02


def test_an_inclusion_in_the_slab_matches_the_lattice_simulator():
    poses = paths.survey(np.random.default_rng(0), 12, 12)
    tissue = Tissue(0.005, 1.0, (Anomaly("ellipsoid", (2, -3, 14), (9, 9, 9), 2.5, 1.6),))
    rays, background = default_rays(poses), np.array([0.005, 1.0])
    mesh = Slab.under(rays)
    bricks = tissue.excess(list(mesh.lines)).reshape(2, -1) + background[:, None]
    ours = wrap(
        mesh.model(rays, background).log_readings(bricks, background) - rays.exact(background)
    )
    theirs = np.log(slab.ratios(tissue, poses)).ravel()
    assert np.linalg.norm(ours - theirs) < 0.05 * np.linalg.norm(theirs)


@pytest.mark.parametrize("seed", range(2))
def test_the_first_order_term_of_an_uneven_background_matches_the_slab(seed):
    rng = np.random.default_rng(seed)
    poses, waves = paths.survey(rng, 12, 12), Unevenness.random(rng, 0.1, 0.05)
    rays, background = default_rays(poses), np.array([0.005, 1.0])
    mesh = Slab.under(rays)
    x, y, z = ((line[1:] + line[:-1]) / 2 for line in mesh.lines)
    xy = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)
    bricks = background[:, None] * (1 + waves.at(xy, z).reshape(2, -1))
    exact = wrap(
        mesh.model(rays, background).log_readings(bricks, background) - rays.exact(background)
    )
    first_order = np.log(waves.ratios(*background, poses, DEFAULT_PROBE)).ravel()
    assert np.linalg.norm(first_order - exact) < 0.12 * np.linalg.norm(exact)


def test_a_sweep_is_interpolated_as_well_as_it_is_solved_and_has_true_slopes():
    frequencies = np.arange(50.0, 401, 50)
    rays = Rays(np.tile([-8.0, 0], (8, 1)), np.tile([8.0, 1], (8, 1)), frequencies, 1.4)
    mesh = Slab.under(rays)
    voxels, model = mesh.voxels(), mesh.model(rays, MEDIUM)
    contrast = np.random.default_rng(0).uniform(0, 0.6, (2, *voxels.shape))
    made = model.linearise(voxels.tissue(MEDIUM, contrast), MEDIUM, voxels.basis)
    alone = mesh.model(rays[np.array([5])], MEDIUM).log_readings(
        voxels.tissue(MEDIUM, contrast), MEDIUM
    )
    assert abs(wrap(made.log_readings[5] - alone[0])) < 1e-3
    nudged = model.log_readings(voxels.tissue(MEDIUM, 1.02 * contrast), MEDIUM)
    expected = 0.02 * contrast.ravel() @ made.slopes.reshape(-1, 8)
    np.testing.assert_allclose(nudged - made.log_readings, expected, rtol=0.02)


def test_a_problem_too_large_for_memory_is_refused_before_solving(box, monkeypatch):
    monkeypatch.setattr(forward, "memory_bytes", lambda: 10_000)
    monkeypatch.delattr(Elements, "factor")
    with pytest.raises(InputError, match=r"315 nodes.*GB of memory.*coarser"):
        meshed.simulate(box(6), surface_pair(), *MEDIUM)
