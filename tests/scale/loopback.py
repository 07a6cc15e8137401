"""A Dask cluster of worker processes that stays on loopback. Its default address discovery aims at an outside host."""

from contextlib import contextmanager

from distributed import Client, LocalCluster


@contextmanager
def loopback_cluster(workers=2):
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            protocol="tcp",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
