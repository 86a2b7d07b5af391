"""A real etcd: a private one, or one that stands for the user's own."""

import contextlib
import datetime
import ipaddress
import subprocess
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.module_utils import network
from ansible_collections.nixlops.bench.plugins.module_utils.etcd import binary, server
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.client import Etcd, EtcdError
from ansible_collections.nixlops.bench.plugins.module_utils.workspace import Workspace
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import VARIABLES
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .runs import wait_until


def find_binary():
    return binary.obtain(Path(VARIABLES["nixlops_cache_dir"]).expanduser())


def self_signed(folder):
    """One certificate that serves as the CA's, the server's and the client's."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, "nixlops test")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(loopback, critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, pkcs8, serialization.NoEncryption()))
    return str(folder / "cert.pem"), str(folder / "key.pem")


@contextlib.contextmanager
def private_etcd(folder, program=None):
    """As a run starts it. Yields its endpoint and its workspace."""
    workspace = Workspace(folder / "nixlops-etcd")
    try:
        yield server.start(workspace, program or find_binary(), "127.0.0.1", None, 7200), workspace
    finally:
        workspace.remove()


@contextlib.contextmanager
def users_etcd(folder, *flags, tls=False, address="127.0.0.1"):
    with network.listen(address, None) as one, network.listen("127.0.0.1", None) as other:
        client, peer = ("{}:{}".format(*port.getsockname()) for port in (one, other))
    url = f"{'https' if tls else 'http'}://{client}"
    cert, key = self_signed(folder) if tls else (None, None)
    command = [
        find_binary(),
        *flags,
        f"--data-dir={folder}/etcd",
        f"--listen-peer-urls=http://{peer}",
    ]
    command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    if tls:
        command += [f"--cert-file={cert}", f"--key-file={key}", f"--trusted-ca-file={cert}"]
        command += ["--client-cert-auth"]
    etcd = Etcd({"endpoints": [url], "ca_file": cert, "cert_file": cert, "key_file": key})

    def answers():
        with contextlib.suppress(EtcdError):
            return etcd.read("x")

    with subprocess.Popen(command, env=binary.environment(), stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(answers, 30)
            files = {"etcd_ca_file": cert, "etcd_cert_file": cert, "etcd_key_file": key}
            yield etcd, {"etcd_endpoint": url, **files}
        finally:
            process.kill()
