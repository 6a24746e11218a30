"""`livedot doctor`: whether this machine can run the service, and how a running one is."""

import os
import platform
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from redis import RedisError

from livedot.client import Client, ServiceError
from livedot.errors import LivedotError
from livedot.launch import data_folder, redis_server
from livedot.launch.listener import listen
from livedot.launch.settings import Settings
from livedot.methods import WEIGHTS_VARIABLES
from livedot.store import connection

Verdict = Literal["ok", "warn", "FAIL"]
Answer = tuple[Verdict, str]

_SLOW_SYNC_MS = 10.0
_SLOW_FRAME_MS = 70.0


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    detail: str


def examine(settings: Settings) -> Iterator[Finding]:
    """A "FAIL" would stop the service or lose data. A "warn" would only slow or limit it."""
    for subject, look in _EXAMINATIONS.items():
        try:
            yield Finding(subject, *look(settings))
        except (LivedotError, OSError, RedisError, ImportError) as error:
            yield Finding(subject, "FAIL", str(error))


def _median_ms(action: Callable[[], object], count: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(once() for _ in range(count))


def _machine(_: Settings) -> Answer:
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    facts = (
        f"livedot {version('livedot')}, Python {platform.python_version()}, {platform.system()} "
        f"{platform.machine()}, {os.cpu_count()} cores, {memory_gb:.0f} GB"
    )
    return ("ok", facts) if memory_gb > 3.5 else ("warn", f"{facts}: FEM jobs may need 4 GB")


def _variables(settings: Settings) -> Answer:
    known = {f"LIVEDOT_{name.upper()}" for name, _ in settings} | {*WEIGHTS_VARIABLES.values()}
    given = sorted(name for name in map(str.upper, os.environ) if name.startswith("LIVEDOT_"))
    if unknown := [name for name in given if name not in known]:
        return "warn", f"there is no setting {', '.join(unknown)}"
    return "ok", ", ".join(given) or "the defaults"


def _folder(folder: Path, settings: Settings) -> Answer:
    nearest = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
    )
    with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:

        def sync() -> None:
            file.write(bytes(256))
            os.fsync(file.fileno())

        sync_ms = _median_ms(sync, 15)
    free_mb = shutil.disk_usage(nearest).free / 2**20
    facts = f"{folder}, {free_mb / 1024:.1f} GB free, {sync_ms:.2f} ms to sync a write"
    if free_mb < settings.min_free_disk_mb:
        return "FAIL", f"{facts}: tokens are refused below {settings.min_free_disk_mb} MB"
    if folder.exists():
        exposed = [path.name for path in folder.iterdir() if path.stat().st_mode & 0o044]
        if exposed and folder.stat().st_mode & 0o011:
            return "warn", f"{facts}: other users can read {exposed[0]}. Run chmod 700 {folder}"
    if sync_ms > _SLOW_SYNC_MS:
        return "warn", f"{facts}: each message of tokens waits that long"
    return "ok", facts


def _redis(settings: Settings) -> Answer:
    with connection.connect(redis_server.url_of(settings)) as client:
        try:
            connection.wait_for(client, patience_s=0)
        except LivedotError:
            if settings.redis_url is not None:
                raise
            program = redis_server.executable()
            return "ok", f"not running; serve will start {program}, {redis_server.version(program)}"
        connection.check(client, settings.trust_redis)
        info = client.info()
    used, limit = info["used_memory"], info.get("maxmemory")
    facts = f"version {info['redis_version']}, {used / 2**20:.0f} MB in use"
    if info.get("aof_last_write_status", "ok") != "ok":
        return "FAIL", f"{facts}: it cannot write to its disk"
    if limit and used > 0.8 * limit:
        return "warn", f"{facts} of {limit / 2**20:.0f}: close scans, or give it more memory"
    if settings.trust_redis:
        return "warn", f"{facts}; its durability is taken on trust"
    return "ok", f"{facts}; it syncs every write"


def _service(settings: Settings) -> Answer:
    url = settings.url or settings.address
    try:
        with Client(url, data_folder.stored_key(settings) or "none") as client:
            status = client.status()
        counts = {kind: status[f"{kind}_workers"] for kind in ("live", "job")}
    except (ServiceError, ValueError, LookupError) as error:
        code = getattr(error, "status", None)
        if code == 503 and not settings.url:
            listen(settings.host, settings.port).close()
            return "ok", f"not running; port {settings.port} is free"
        return "FAIL", f"{url} refuses this key" if code == 401 else f"asking {url}: {error}"
    facts = f"{url}, live workers: {counts['live']}, job workers: {counts['job']}"
    return ("FAIL" if not counts["live"] else "ok" if counts["job"] else "warn"), facts


def _live_model(settings: Settings) -> Answer:
    import torch

    from livedot.live.model import LiveModel

    torch.set_num_threads(settings.live_threads)
    model = LiveModel.load()
    run_ms = _median_ms(model.warm_up, 5)
    facts = f"torch {torch.__version__} on {model.device}, {run_ms:.0f} ms to simulate and image"
    if model.device.type == "cpu" and shutil.which("nvidia-smi"):
        return "warn", f"{facts}: there is an NVIDIA driver, but torch cannot use it"
    return ("warn" if run_ms > _SLOW_FRAME_MS else "ok"), facts


def _fem(_: Settings) -> Answer:
    from livedot.fem.methods import warm_up

    warm_up()
    return "ok", "the solver loads"


_EXAMINATIONS: dict[str, Callable[[Settings], Answer]] = {
    "machine": _machine,
    "settings": _variables,
    "data folder": lambda settings: _folder(settings.data_dir, settings),
    "archive": lambda settings: _folder(settings.archive, settings),
    "Redis": _redis,
    "service": _service,
    "live model": _live_model,
    "FEM": _fem,
}
