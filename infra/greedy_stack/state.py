"""The state folder: generated credentials, chosen ports, and the settings that follow from them."""

import os
import random
import secrets
import socket
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from dotenv import dotenv_values

from greedy_core.errors import InputError

INFRA = Path(__file__).resolve().parents[1]
BUCKET = "greedy"
PORTS = {  # setting: (usual port, how many in a row)
    "GREEDY_PREFECT_PORT": (4200, 1),
    "GREEDY_MLFLOW_PORT": (5000, 1),
    "GREEDY_S3_PORT": (8333, 1),
    "GREEDY_POSTGRES_PORT": (5432, 1),
    "GREEDY_S3_SIDE_PORT": (9333, 7),
}


@dataclass(frozen=True)
class State:
    folder: Path

    @classmethod
    def open(cls, folder: Path, choices: Mapping[str, str]) -> "State":
        """Create what is missing. A port in `choices` is kept for later starts, and 0 means any free one."""
        state = cls(folder.resolve())
        state.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (state.folder / "clients.env").exists():
            state.new_credentials()
        ports = state.read("ports.env")
        for name, (usual, count) in PORTS.items():
            chosen = choices.get(name, "")
            if chosen and not (chosen.isdecimal() and int(chosen) < 65536):
                raise InputError(f"{name}={chosen} is not a port. Give a number below 65536, or 0 for any free port.")
            if chosen not in ("", "0"):
                ports[name] = chosen
            elif name not in ports:
                takes_usual = not chosen and are_free(usual, count)
                ports[name] = str(usual if takes_usual else _free_port(count))
        write_settings(state.folder / "ports.env", ports)
        return state

    def new_credentials(self) -> None:
        _write_private(self.folder / "s3.pem", _certificate())
        servers = ("GREEDY_POSTGRES_PASSWORD", "GREEDY_S3_SIGNING_KEY", "MLFLOW_FLASK_SERVER_SECRET_KEY")
        write_settings(self.folder / "servers.env", {name: secrets.token_hex(24) for name in servers})
        clients = {
            "AWS_ACCESS_KEY_ID": secrets.token_hex(10).upper(),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "PREFECT_API_AUTH_STRING": f"greedy:{secrets.token_hex(20)}",
            "MLFLOW_TRACKING_USERNAME": "greedy",
            "MLFLOW_TRACKING_PASSWORD": secrets.token_hex(20),
        }
        write_settings(self.folder / "clients.env", clients)

    def read(self, name: str) -> dict[str, str]:
        return {key: value or "" for key, value in dotenv_values(self.folder / name).items()}

    def s3_settings(self, host: str = "127.0.0.1") -> dict[str, str]:
        return {
            "GREEDY_STORE": f"s3://{BUCKET}/store",
            "AWS_ENDPOINT_URL": f"http://{host}:{self.read('ports.env')['GREEDY_S3_PORT']}",
            "AWS_DEFAULT_REGION": "us-east-1",
            **{name: value for name, value in self.read("clients.env").items() if name.startswith("AWS_")},
        }

    def client_settings(self, host: str = "127.0.0.1") -> dict[str, str]:
        """Everything that a client or a worker needs."""
        ports = self.read("ports.env")
        return {
            "PREFECT_API_URL": f"http://{host}:{ports['GREEDY_PREFECT_PORT']}/api",
            "MLFLOW_TRACKING_URI": f"http://{host}:{ports['GREEDY_MLFLOW_PORT']}",
            **self.read("clients.env"),
            **self.s3_settings(host),
        }

    def environment(self, service: str) -> dict[str, str]:
        """What a start script runs with. Workers get none of the servers' own secrets."""
        ports = self.read("ports.env")
        # Whatever the shell says about other services must not send this stack to them.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "MLFLOW_", "PG"))}
        settings = {
            "GREEDY_ALLOWED_DATA": f"s3://{BUCKET}",
            **inherited,
            **ports,
            **self.client_settings(),
            "GREEDY_DATA": str(self.folder / service),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        }
        if "worker" in service:
            return {key: value for key, value in settings.items() if key not in ports}
        return {
            **settings,
            **self.read("servers.env"),
            "GREEDY_CERTIFICATE": str(self.folder / "s3.pem"),
            "GREEDY_POSTGRES_ADDRESS": f"127.0.0.1:{ports['GREEDY_POSTGRES_PORT']}",
        }


def write_settings(path: Path, settings: Mapping[str, str]) -> None:
    """Set these names in a settings file, and keep its other lines."""
    lines = path.read_text().splitlines() if path.exists() else []
    kept = [line for line in lines if _name_set_by(line) not in settings]
    new = [f"{name}={value}" for name, value in settings.items()]
    _write_private(path, "\n".join([*kept, *new, ""]))


def _name_set_by(line: str) -> str:
    return line.removeprefix("export ").partition("=")[0].strip()


def are_free(first: int, count: int = 1) -> bool:
    try:
        with ExitStack() as sockets:
            for port in range(first, first + count):
                sockets.enter_context(socket.create_server(("127.0.0.1", port)))
    except OSError:
        return False
    return True


def _free_port(count: int) -> int:
    # Below the range of outgoing connections, one of which could take the port while its service restarts.
    candidates = random.SystemRandom().sample(range(20000, 32000, 10), 200)
    return next(port for port in candidates if are_free(port, count))


def _write_private(path: Path, text: str) -> None:
    """Replace a file in one step, with one that only this user can read."""
    path = path.resolve()  # a link to it stays a link
    with NamedTemporaryFile("w", dir=path.parent, prefix=f".{path.name}.", delete=False) as staged:
        staged.write(text)
    Path(staged.name).replace(path)


def _certificate() -> str:
    """A key and its self-signed certificate, with which the parts of SeaweedFS recognise each other."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "greedy-s3")])
    now = datetime.now(UTC)
    valid = now - timedelta(days=1), now + timedelta(days=36500)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *valid)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (certificate.public_bytes(pem) + private).decode()
