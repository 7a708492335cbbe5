import socket
import time
from contextlib import contextmanager

import pytest
from made_up import CLASSES, cohort, simulated_table
from pandas.testing import assert_frame_equal

import cohortlens as cl
from cohortlens.api.cluster import connected
from cohortlens.errors import Resumable
from cohortlens.execution import Block
from cohortlens.seeds import Seed

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")


@contextmanager
def local_client(n_workers):
    options = {
        "n_workers": n_workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False, timeout=5) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def client():
    with local_client(2) as connected:
        yield connected


def test_a_client_gives_the_same_bits_as_threads(client):
    X, y = simulated_table(80, 5)
    for model in ("forest", "logistic"):
        here, there = (
            cl.value_subjects(X, y, model=model, metric="brier", budget=900, scheduler=where)
            for where in (None, client)
        )
        assert_frame_equal(here.to_frame(), there.to_frame(), check_exact=True)


class KillsAWorker:
    def __init__(self, client):
        self.client, self.killed = client, False

    def __call__(self, stage, done):
        if done > 0.3 and not self.killed:
            nanny = next(iter(self.client.cluster.workers.values()))
            nanny.process.process.kill()
            self.killed = True

    def tell(self, message):
        pass


def test_losing_a_worker_changes_nothing(client):
    options = {
        "id": "id",
        "time": "month",
        "label": "dx",
        "classes": list(CLASSES),
        "quick": True,
        "budget": 20,
    }
    visits, killer = cohort("continuum", 0, 80), KillsAWorker(client)
    here = cl.run_markers(visits, **options)
    there = cl.run_markers(visits, scheduler=client.scheduler.address, progress=killer, **options)
    assert killer.killed
    for name, table in here.tables.items():
        assert_frame_equal(table, there.tables[name], check_exact=True)


def test_an_unreachable_scheduler_is_a_clear_error():
    with socket.socket() as ours:  # bound but not listening, so it refuses
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(cl.CohortError, match="No Dask scheduler answers"):
            cl.value_subjects(
                *simulated_table(30, 2), scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}"
            )


@pytest.mark.parametrize("by_address", [False, True])
def test_a_scheduler_lost_between_steps_gives_the_message_on_resuming(by_address):
    blocks = [Block(lambda shared, seed: {"shared": shared}, 7, Seed(0))]
    with local_client(1) as own, connected(own.scheduler.address if by_address else own) as cluster:
        assert list(cluster.run(blocks)) == [{"shared": 7}]
        own.cluster.sync(own.cluster.scheduler.close)
        while cluster._client.status == "running":
            time.sleep(0.05)
        with pytest.raises(Resumable, match="run the same command again"):
            list(cluster.run(blocks))


def test_workers_with_another_version_of_a_library_are_refused(tmp_path):
    def install(folder):
        import sys

        from cohortlens.api import cluster

        sys.path.insert(0, folder)
        cluster._versions.cache_clear()

    with local_client(1) as own:
        # The message names the first difference, so each one here hides those before it.
        for name, package in (
            ("xgboost", "xgboost-cpu"),
            ("scikit-learn", "scikit-learn"),
            ("numba", "numba"),
            ("numpy", "numpy"),
        ):
            record = tmp_path / name / f"{package.replace('-', '_')}-0.1.dist-info"
            record.mkdir(parents=True)
            (record / "METADATA").write_text(f"Name: {package}\nVersion: 0.1\n")
            own.run(install, str(record.parent))
            with pytest.raises(cl.CohortError, match=f"A worker has {name} 0.1 but"):
                cl.value_subjects(*simulated_table(30, 2), budget=200, scheduler=own)
