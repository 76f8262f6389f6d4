"""The small overlay's workloads, running."""

import re

import pytest

from benchmarks.fault_load import Evaluator
from robot_arena.wire.client import ArenaClient
from tests.containers.cluster import Cluster, Service
from tests.containers.load import Load, admit_policies
from tests.containers.podman import ROOT, podman
from tests.support import servers
from tests.support.policy_servers import PolicyServer
from tests.support.waiting import wait_for

WORKERS = ("broker-worker", "ingest", "ranking", "reports", "ledger")


class ThroughTheBroker(Evaluator):
    """The small overlay does not expose its object store."""

    def _upload_directly(self, path, video):
        self._call("PUT", path, content=video)


def events_done(pod):
    lines = pod.get("metrics", "/metrics").text
    return sum(map(float, re.findall(r'^arena_events_total{.*"done"} (.*)', lines, re.MULTILINE)))


def assert_it_is_confined(pod):
    script = "id -u; grep CapEff /proc/self/status; touch /opt/x 2>&1; touch /tmp/x && echo wrote"
    user, capabilities, root, tmp = podman(
        "exec", pod.container_name, "sh", "-c", script
    ).splitlines()
    assert (int(user), int(capabilities.split()[1], 16)) == (10001, 0)
    assert "Read-only file system" in root and tmp == "wrote"


@pytest.mark.timeout(3600)
def test_replicas_share_the_work_and_a_rolling_update_loses_no_session(isolated, secrets, tmp_path):
    servers.require("kubectl")
    settings = {"ARENA_RELAY_URL": "ws://127.0.0.1:8401", "ARENA_POLICY_NETWORKS": "10.89.0.0/16"}
    cluster = Cluster(ROOT / "k8s/overlays/small", tmp_path, secrets, settings)
    for store in [cluster.start(name) for name in ("postgres", "redis", "garage")]:
        store.wait_for_its_probes()
    assert [job.exit_code() for job in map(cluster.start, ("migrate", "bucket"))] == [0, 0]

    with (
        Service(8400).serving() as broker,
        Service(8401).serving() as relay,
        PolicyServer(host="0.0.0.0") as policy,
    ):
        workers = [cluster.start(name, replica) for name in WORKERS for replica in (1, 2)]
        broker.pods, relay.pods = [cluster.start("broker", 1)], [cluster.start("relay", 1)]
        for pod in (*workers, *broker.pods, *relay.pods):
            pod.wait_for_its_probes()
            assert_it_is_confined(pod)

        api = ArenaClient("http://127.0.0.1:8400", secrets["ARENA_OPERATOR_TOKEN"])
        admit_policies(api, f"ws://{cluster.gateway}:{policy.port}")
        with (load := Load(api, ThroughTheBroker)).running():
            for name, service in (("broker", broker), ("relay", relay)):
                load.wait_for_sessions(3)
                (old,), new = service.pods, cluster.start(name, 2)
                new.wait_for_its_probes()
                service.pods = [new]
                assert old.delete() == 0
            load.wait_for_sessions(3)
            wait_for(lambda: all(map(events_done, workers)), 300, "work at every replica")
        load.assert_nothing_is_lost()
        print(len(load.acknowledged), "sessions;", {pod.name: events_done(pod) for pod in workers})
