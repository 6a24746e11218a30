from dataclasses import replace

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from livedot.client import ServiceError
from livedot.files.frame import Frame
from livedot.methods import reconstruct
from livedot.volume import Volume


def send(client, scan_id, scan):
    with client.stream(scan_id) as stream:
        stream.send_scan(scan)


def test_the_volume_is_the_librarys_now_and_at_an_earlier_token(client, scan_id, plain_scan):
    scan = plain_scan(90, wavelengths=(690, 785.3))
    for part in (scan[:1], scan[1:40], scan[40:]):
        send(client, scan_id, part)
        served = client.volume(scan_id)
    for volume, count in ((served, 90), (client.volume(scan_id, last_seq=33), 33)):
        direct = reconstruct(scan[:count])
        assert volume.wavelength_nm.tolist() == [690, 785.3]
        assert volume.info["last_seq"] == count
        np.testing.assert_allclose(volume.mua, direct.mua, rtol=0.01)
        np.testing.assert_allclose(volume.musp, direct.musp, rtol=0.01)
    with pytest.raises(ServiceError, match="ends at 90"):
        client.volume(scan_id, last_seq=91)


def test_viewers_get_the_newest_frame_and_then_newer_ones(service, client, scan_id, plain_scan):
    scan = plain_scan(40)
    with service.socket(f"/scans/{scan_id}/frames") as early:
        send(client, scan_id, scan[:10])
        assert Frame.from_bytes(early.recv(30)).last_seq == 10
        with service.socket(f"/scans/{scan_id}/frames") as late:
            assert Frame.from_bytes(late.recv(30)).last_seq == 10
        with client.stream(scan_id) as stream:
            for i in range(10, 40):
                stream.send_scan(scan[i : i + 1])
                stream.flush()
        seen = [10]
        while seen[-1] < 40:
            frame = Frame.from_bytes(early.recv(30))
            seen.append(frame.last_seq)
    assert seen == sorted(set(seen))
    np.testing.assert_allclose(frame.volume().mua, reconstruct(scan).mua, rtol=0.01)
    np.testing.assert_allclose(frame.arrays["poses"], scan.poses, rtol=1e-6)
    np.testing.assert_allclose(frame.arrays["pose"], scan.poses[-1], rtol=1e-6)


def test_a_paced_viewer_has_no_queue_behind_it(client, scan_id, plain_scan, until):
    scan = plain_scan(30)
    send(client, scan_id, scan[:1])
    slow, quick = client.frames(scan_id), client.frames(scan_id)
    assert next(slow).last_seq == 1
    for i in range(1, 30, 10):
        send(client, scan_id, scan[i : i + 10])
        until(lambda i=i: next(quick).last_seq == min(i + 10, 30))
    assert next(slow).last_seq == 30


def test_a_scan_with_no_image_says_why(service, http, client, scan_id, token):
    assert "no tokens" in http.get(f"/scans/{scan_id}/volume").json()["error"]
    http.post(f"/scans/{scan_id}/tokens", json={"tokens": [token(1, x_mm=1e5)]})
    answer = http.get(f"/scans/{scan_id}/volume")
    frame = next(client.frames(scan_id))
    assert answer.status_code == 409
    assert frame.metadata["refused"] == answer.json()["error"]
    assert "mua" not in frame.arrays


def test_deleting_a_scan_ends_its_frames(service, http, scan_id, token):
    http.post(f"/scans/{scan_id}/tokens", json={"tokens": [token(1)]})
    with service.socket(f"/scans/{scan_id}/frames") as socket:
        socket.recv(30)
        assert http.delete(f"/scans/{scan_id}").status_code == 204
        with pytest.raises(ConnectionClosed, match="4404"):
            socket.recv(30)
    assert http.get(f"/scans/{scan_id}/volume").status_code == 404


def test_a_true_volume_is_kept(http, client, scan_id):
    assert http.get(f"/scans/{scan_id}/truth").status_code == 404
    assert http.put(f"/scans/{scan_id}/truth", content=b"no volume").status_code == 422
    mua, musp = np.random.default_rng(0).uniform(0.1, 1, (2, 1, 25, 25, 12)).astype(np.float32)
    client.put_truth(scan_id, Volume(mua, musp, np.array([830.0])))
    assert client.scan(scan_id)["has_truth"]
    assert np.array_equal(client.truth(scan_id).mua, mua)
    answer = http.get(f"/scans/{scan_id}/truth", params={"format": "safetensors"})
    assert np.array_equal(Frame.from_bytes(answer.content).volume().musp, musp)


def test_a_refused_token_never_reaches_a_frame(http, client, stored, plain_scan, token):
    """A worker starts on a token before it is stored, and must take it back."""
    scan = plain_scan(12)
    scan_id = stored(scan[:10])
    frames = client.frames(scan_id)
    next(frames)
    client.close_scan(scan_id)
    before = client.volume(scan_id)
    assert http.post(f"/scans/{scan_id}/tokens", json={"tokens": [token(11)]}).status_code == 409
    after = client.volume(scan_id)
    assert after.info["last_seq"] == 10
    np.testing.assert_allclose(after.mua, before.mua, rtol=1e-4)


def test_a_frame_says_when_the_model_cannot_explain_the_scan(client, stored, plain_scan):
    scan = plain_scan(150)
    shuffled = replace(scan, poses=np.random.default_rng(0).permutation(scan.poses))
    sound, faulty = (client.volume(stored(s)).info for s in (scan, shuffled))
    assert "warning" not in sound
    assert "cannot explain" in faulty["warning"]
    assert "cannot explain" in next(client.frames(faulty["scan_id"])).volume().info["warning"]
