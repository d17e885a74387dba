"""Threads under a container's CPU quota, with the files that the kernel shows for it."""

import os

import pytest

from flymem import threads
from flymem.cli import process
from flymem.embedders.minilm import DEFAULT_MODEL, MiniLM

V1 = "4:cpuset:/\n3:cpu,cpuacct:/docker/1f\n0::/\n"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """On a host of 64 cores."""

    def enter(groups, files):
        for name, content in {"own": groups, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}")
        threads.cpu_quota.cache_clear()

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(threads, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(threads, "_CGROUPS", tmp_path)
    yield enter
    threads.cpu_quota.cache_clear()


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/pod/app\n", {"pod/cpu.max": "300000 100000\n", "pod/app/cpu.max": "800000 100000\n"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 4),
        (V1, {"cpu/docker/1f/cpu.cfs_quota_us": "5000\n", "cpu/docker/1f/cpu.cfs_period_us": "1000\n"}, 5),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ("", {}, 64),
    ],
)
def test_the_quota_bounds_the_cores(container, groups, files, cores):
    container(groups, files)
    assert threads.available_cores() == cores


def test_the_quota_reaches_onnx_runtime_and_the_commands_torch(container, monkeypatch):
    container("0::/\n", {"cpu.max": "100000 100000\n"})
    _, session = MiniLM(DEFAULT_MODEL)._model.get()
    assert session.get_session_options().intra_op_num_threads == 1
    monkeypatch.setattr(os, "environ", {})
    process.prepare()
    assert os.environ == {"OMP_NUM_THREADS": "1"}
