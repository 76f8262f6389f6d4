"""A real Kubernetes API server on loopback. It admits or refuses objects, and runs no pods."""

import secrets
import signal
import subprocess

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.servers import Server


class Etcd(Server):
    programs = ("etcd",)

    def command(self):
        client, peer = (f"http://127.0.0.1:{port}" for port in (self.port, self.port + 1))
        return [
            "etcd", "--unsafe-no-fsync", f"--initial-cluster=default={peer}",
            f"--listen-client-urls={client}", f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
        ]  # fmt: skip


class ApiServer(Server):
    programs = ("kube-apiserver", "kubectl")
    stop_signal = signal.SIGKILL

    def __init__(self, etcd):
        super().__init__()
        self._etcd, self._token = etcd, secrets.token_hex(16)
        (self.folder / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self.folder / "key").write_bytes(key)

    def command(self):
        return [
            "kube-apiserver", f"--etcd-servers=http://127.0.0.1:{self._etcd.port}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}", "--cert-dir=certificates", "--token-auth-file=tokens",
            "--service-account-key-file=key", "--service-account-signing-key-file=key",
            "--service-account-issuer=test", "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.1.0.0/24",
        ]  # fmt: skip

    def ready(self):
        return self.kubectl("get", "--raw", "/readyz").returncode == 0

    def kubectl(self, *arguments, text=None):
        command = [
            "kubectl", f"--server=https://127.0.0.1:{self.port}", f"--token={self._token}",
            "--kubeconfig=/dev/null", f"--cache-dir={self.folder}/cache",
            "--insecure-skip-tls-verify", "--warnings-as-errors", *arguments,
        ]  # fmt: skip
        return subprocess.run(command, input=text, capture_output=True, text=True)
