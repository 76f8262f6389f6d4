import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from robot_arena.core.settings import Settings
from robot_arena.local.services import Service
from tests.deploy.cluster import ApiServer, Etcd
from tests.support import servers

OVERLAYS = ("small", "production")


@pytest.fixture(scope="module")
def cluster():
    servers.require(*Etcd.programs, *ApiServer.programs)
    with Etcd() as etcd, ApiServer(etcd) as server:
        yield server


def build(folder):
    servers.require("kubectl")
    return list(yaml.safe_load_all(subprocess.check_output(["kubectl", "kustomize", folder])))


def build_with(root, folder, *components):
    def near(path):
        return os.path.relpath(root / "k8s" / path, folder)

    own = {"resources": [near("overlays/production")]}
    own["components"] = [near(f"components/{name}") for name in components]
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(own))
    return build(folder)


def workloads(objects):
    found = (item for item in objects if "template" in item.get("spec", ()))
    return {item["metadata"]["name"]: item["spec"]["template"] for item in found}


def create_pods(cluster, templates):
    """The restricted level is enforced on pods, which no controller makes here."""
    pods = []
    for name, template in templates.items():
        claims = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
        spec = template["spec"] | {"volumes": template["spec"].get("volumes", []) + claims}
        pods.append({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    arguments = ("create", "--dry-run=server", "-n", "robot-arena", "-f", "-")
    return cluster.kubectl(*arguments, text=yaml.safe_dump_all(pods))


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_a_real_api_server_admits_the_overlay_and_its_pods(cluster, root, overlay):
    folder = root / "k8s/overlays" / overlay
    # The two overlays' Jobs differ, and a Job cannot be changed.
    cluster.kubectl("delete", "jobs", "--all", "-n", "robot-arena")
    applied = cluster.kubectl("apply", "--server-side", "-k", folder)
    assert (applied.returncode, applied.stderr) == (0, "")
    templates = workloads(build(folder))
    assert create_pods(cluster, templates).stderr == ""
    del templates["broker"]["spec"]["securityContext"]
    assert "violates PodSecurity" in create_pods(cluster, templates).stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_each_service_has_probes_limits_and_known_settings(root, env_file, overlay):
    objects = build(root / "k8s/overlays" / overlay)
    templates = workloads(objects)
    (config,) = (item["data"] for item in objects if "ARENA_RELAY_URL" in item.get("data", ()))
    settings = Settings(**{key.removeprefix("ARENA_").lower(): config[key] for key in config})
    for name in Service:
        (container,) = templates[name]["spec"]["containers"]
        assert container["command"] == ["arena", "serve", name]
        assert {"startupProbe", "livenessProbe"} <= container.keys()
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert "ARENA_OPERATOR_TOKEN" not in json.dumps(container)
    assert (
        templates["relay"]["spec"]["terminationGracePeriodSeconds"] > settings.relay_drain_seconds
    )

    containers = [one for template in templates.values() for one in template["spec"]["containers"]]
    sources = [entry.get("valueFrom") for one in containers for entry in one.get("env", ())]
    keys = [source["secretKeyRef"] for source in sources if source]
    made = {line.partition("=")[0] for line in env_file.read_text().splitlines()}
    assert {key["key"] for key in keys if not key.get("optional")} <= made


def test_only_pods_that_use_the_bucket_may_reach_the_cloud_identity(root):
    objects = build(root / "k8s/overlays/production")
    (policy,) = (item for item in objects if item["metadata"]["name"] == "to-the-cloud-identity")
    (rule,) = policy["spec"]["egress"]
    assert {"ipBlock": {"cidr": "169.254.170.23/32"}} in rule["to"]
    (left_out,) = policy["spec"]["podSelector"]["matchExpressions"]
    assert (left_out["operator"], left_out["values"]) == ("NotIn", ["relay"])
    assert workloads(objects)["relay"]["metadata"]["labels"][left_out["key"]] == "relay"


def test_the_components_build_and_plain_http_has_only_the_official_routes(cluster, root, tmp_path):
    objects = build_with(root, tmp_path, "keda", "monitoring", "official-client")
    scaled = {
        item["spec"]["scaleTargetRef"]["name"] for item in objects if item["kind"] == "ScaledObject"
    }
    assert scaled == {"ingest", "ranking", "reports", "ledger"} <= workloads(objects).keys()
    ingresses = [item["spec"] for item in objects if item["kind"] == "Ingress"]
    assert [spec["ingressClassName"] for spec in ingresses] == ["nginx", "nginx"]
    (plain,) = (item for item in objects if item["kind"] == "Ingress" and "tls" not in item["spec"])
    assert [path["pathType"] for path in plain["spec"]["rules"][0]["http"]["paths"]] == [
        "Exact"
    ] * 5
    applied = cluster.kubectl("apply", "--dry-run=server", "-f", "-", text=json.dumps(plain))
    assert applied.stderr == ""


def gateway_problems(item):
    servers.require("node", "npm")
    packages = subprocess.check_output(["npm", "root", "--global"], text=True).strip()
    command = ["node", Path(__file__).with_name("gateway_schema.mjs"), packages]
    return json.loads(subprocess.check_output(command, input=json.dumps(item), text=True))


def test_gateway_routes_replace_the_ingress_and_fit_their_schemas(cluster, root, tmp_path):
    objects = build_with(root, tmp_path, "gateway", "gateway-official-client")
    assert "Ingress" not in {item["kind"] for item in objects}
    new = [item for item in objects if item["apiVersion"].startswith("gateway.")]
    assert [gateway_problems(item) for item in new] == [[]] * 5
    others = yaml.safe_dump_all(item for item in objects if item["kind"] == "NetworkPolicy")
    cluster.kubectl("apply", "--server-side", "-f", root / "k8s/base/namespace.yaml")
    arguments = ("apply", "--server-side", "--dry-run=server", "-f", "-")
    assert cluster.kubectl(*arguments, text=others).stderr == ""

    named = {
        (item["kind"], item["metadata"]["name"]): item["spec"] for item in objects if "spec" in item
    }
    listeners = {each["name"]: each for each in named["Gateway", "arena"]["listeners"]}
    for name, service, protocol in (
        ("site", "broker", "HTTPS"),
        ("relay", "relay", "HTTPS"),
        ("official-client", "broker", "HTTP"),
    ):
        (parent,), (rule,) = (named["HTTPRoute", name][key] for key in ("parentRefs", "rules"))
        assert listeners[parent["sectionName"]]["protocol"] == protocol
        (port,) = named["Service", service]["ports"]
        assert rule["backendRefs"] == [{"name": service, "port": port["port"]}]
    assert [match["path"]["type"] for match in rule["matches"]] == ["Exact"] * 5
    assert named["Service", "relay"]["ports"][0]["appProtocol"] == "kubernetes.io/ws"

    rule |= {"timeouts": {"request": "an hour"}, "timeout": "1h"}
    (spoiled,) = (item for item in new if item["metadata"]["name"] == "official-client")
    assert gateway_problems(spoiled) == ["/spec/rules/0/timeouts/request", "/spec/rules/0/timeout"]
