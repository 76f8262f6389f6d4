"""An overlay's workloads as Podman's pods.

`podman kube play` runs each with its own command, variables, security settings and volumes. What
it lacks of a cluster is done here: replicas, Jobs, probes, graceful deletion and Services.
"""

import asyncio
import base64
import contextlib
import copy
import itertools
import json
import subprocess
import threading
import time

import httpx
import yaml

from tests.containers.podman import IMAGE, gateway_of, inspect, podman
from tests.support.waiting import listening, poller, wait_for

NETWORK = "cluster"


class Pod:
    def __init__(self, name, spec):
        self.name, self.spec, (self.container,) = name, spec, spec["containers"]
        self.container_name = f"{name}-{self.container['name']}"
        infra = podman("pod", "inspect", "--format={{.InfraContainerID}}", name).strip()
        self.address = inspect(infra)["NetworkSettings"]["Networks"][NETWORK]["IPAddress"]

    def port(self, name):
        ports = self.container.get("ports", ())
        return next((each["containerPort"] for each in ports if each["name"] == name), name)

    def get(self, port, path):
        return poller.get(f"http://{self.address}:{self.port(port)}{path}")

    def passes(self, probe):
        if "exec" in probe:
            command = (
                "sh",
                "-c",
                '"$@" >/dev/null && echo passed',
                "sh",
                *probe["exec"]["command"],
            )
            return bool(podman("exec", self.container_name, *command, check=False))
        try:
            if "tcpSocket" in probe:
                return bool(self.get(probe["tcpSocket"]["port"], "/"))
            return self.get(probe["httpGet"]["port"], probe["httpGet"]["path"]).is_success
        except httpx.TransportError:
            return False

    def wait_for_its_probes(self):
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            if probe := self.container.get(kind):
                wait_for(lambda probe=probe: self.passes(probe), 300, f"{self.name}'s {kind}")

    def exit_code(self):
        return int(podman("wait", self.container_name))

    def delete(self):
        """As the kubelet does. Returns the exit code, which is 137 if it had to be killed."""
        time.sleep(self.container["lifecycle"]["preStop"]["sleep"]["seconds"])
        podman("stop", f"--time={self.spec['terminationGracePeriodSeconds']}", self.container_name)
        code = self.exit_code()
        podman("pod", "rm", "--force", self.name)
        return code


class Cluster:
    def __init__(self, overlay, folder, secrets, settings):
        """`settings` are added to the overlay's ConfigMap."""
        built = subprocess.check_output(["kubectl", "kustomize", overlay])
        objects = list(yaml.safe_load_all(built))
        self.workloads = {
            each["metadata"]["name"]: each for each in objects if "template" in each.get("spec", ())
        }
        self._configs = [each for each in objects if each["kind"] == "ConfigMap"]
        for config in self._configs:
            if "ARENA_RELAY_URL" in config["data"]:
                config["data"] |= settings
        podman("network", "create", NETWORK)
        self.gateway = gateway_of(NETWORK)
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in secrets.items()}
        podman("secret", "create", "arena", "-", input=json.dumps(encoded))
        self._folder, self._secrets = folder, secrets

    def start(self, workload, replica=None):
        """A pod without a replica's number has its Service's name."""
        name = workload if replica is None else f"{workload}-{replica}"
        described = self.workloads[workload]["spec"]
        spec = copy.deepcopy(described["template"]["spec"])
        for claim in described.get("volumeClaimTemplates", ()):
            volume = {"persistentVolumeClaim": {"claimName": name}}
            spec["volumes"].append({"name": claim["metadata"]["name"], **volume})
        played = copy.deepcopy(spec)
        self._suit_podman(name, played)
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": played}
        documents = yaml.safe_dump_all([*self._configs, pod])
        podman("kube", "play", "--quiet", f"--network={NETWORK}", "-", input=documents)
        return Pod(name, spec)

    def _suit_podman(self, name, spec):
        (container,) = spec["containers"]
        container["imagePullPolicy"] = "Never"
        if container["image"].startswith("robot-arena:"):
            container["image"] = IMAGE
        # Podman would run it inside the container, with a curl that the image does not have.
        container.pop("livenessProbe", None)
        # Podman would publish them on the host.
        container.pop("ports", None)
        # Podman 4.3 neither expands $(NAME) nor mounts one file of a ConfigMap.
        for variable in container.get("env", ()):
            key = variable.get("valueFrom", {}).get("secretKeyRef", {}).get("key")
            known = {f"$({variable['name']})": self._secrets.get(key)}
            container["args"] = [known.get(each, each) for each in container.get("args", ())]
        # Podman would share an emptyDir among all pods. This is what the kubelet makes.
        for volume in spec.get("volumes", ()):
            if volume.pop("emptyDir", None) is not None:
                (folder := self._folder / name / volume["name"]).mkdir(parents=True)
                folder.chmod(0o777)
                volume["hostPath"] = {"path": str(folder), "type": "Directory"}
        for mount in container.get("volumeMounts", ()):
            if file := mount.pop("subPath", None):
                (volume,) = (each for each in spec["volumes"] if each["name"] == mount["name"])
                wanted = volume.pop("configMap")["name"]
                (config,) = (each for each in self._configs if each["metadata"]["name"] == wanted)
                (self._folder / file).write_text(config["data"][file])
                volume["hostPath"] = {"path": str(self._folder / file), "type": "File"}


class Service:
    """A port on loopback that hands each new connection to the next of `pods`."""

    def __init__(self, port):
        self.port, self.pods, self._turns = port, [], itertools.count()

    @contextlib.contextmanager
    def serving(self):
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._carry, "127.0.0.1", self.port))
        (thread := threading.Thread(target=loop.run_forever)).start()
        wait_for(lambda: listening(self.port))
        try:
            yield self
        finally:
            loop.call_soon_threadsafe(server.close)
            loop.call_soon_threadsafe(loop.stop)
            thread.join()

    async def _carry(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            if self.pods:
                pod = self.pods[next(self._turns) % len(self.pods)]
                answers, questions = await asyncio.open_connection(pod.address, pod.port("http"))
                await asyncio.gather(_copy(reader, questions), _copy(answers, writer))


async def _copy(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
