"""Starts `ashlar serve` on free ports. `run` sets ASHLAR."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

PASSWORDS = {"ana": "pastéis de nata", "rui": "bacalhau", "loader": "carga"}


@contextlib.contextmanager
def serving(folder, *flags):
    """Yields a function that gives a user's connection settings."""
    secrets = {f"{user.upper()}_PASSWORD": password for user, password in PASSWORDS.items()} | {"ANA_TOKEN": "ficha"}
    command = [os.environ["ASHLAR"], "serve", Path(__file__).with_name("model.toml"), "--state", folder / "state"]
    command += ["--http", "127.0.0.1:0", "--postgres", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, env=os.environ | secrets, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(line for line in server.stdout if line.startswith("postgres on")).rsplit(":")[-1])
            place = {"host": "127.0.0.1", "port": port, "dbname": "ashlar"}
            yield lambda user="ana": place | {"user": user, "password": PASSWORDS[user]}
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.fixture(scope="session")
def login(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("plain")) as settings:
        yield settings


@pytest.fixture(scope="session")
def tls_login(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=ashlar"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    with serving(folder, "--tls-cert", certificate, "--tls-key", key) as settings:
        yield settings() | {"sslmode": "verify-full", "sslrootcert": str(certificate)}
