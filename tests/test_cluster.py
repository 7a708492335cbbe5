import socket

import pytest
from harness import simulated_table
from null_tests import CLASSES, cohort
from pandas.testing import assert_frame_equal

import cohortlens as cl

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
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
