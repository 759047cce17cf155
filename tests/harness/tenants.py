"""Runs a private daemon from a config file, with tenants and their tokens."""

import hashlib
import json
import secrets
import signal
import socket
import ssl
import tempfile
import time
from pathlib import Path

from harness.daemon import Daemon

RELOADED, NOT_RELOADED = "reloaded the settings", "kept the old settings"


def new_token():
    return "tdk_" + secrets.token_urlsafe(32)


def sha256(token):
    return hashlib.sha256(token.encode()).hexdigest()


def served_certificate(address):
    """The PEM text that a TLS listener shows."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2", "http/1.1"])
    host, port = address.rsplit(":", 1)
    with context.wrap_socket(socket.create_connection((host, int(port)), 60)) as link:
        return ssl.DER_cert_to_PEM_cert(link.getpeercert(binary_form=True))


class SharedDaemon(Daemon):
    """SharedDaemon({"ann": {"weight": 3}, "bob": {}}, "--threads", 2, config={"memory": "1G"})

    A tenant gets the token `tokens[name]`, unless it has `anonymous` or `token_sha256`. `config`
    has the file's other keys. Changes to `tenants`, `tokens` and `config` count from reload().
    """

    def __init__(self, tenants, *flags, config=None, tokens=None, **options):
        self._folder = tempfile.TemporaryDirectory(prefix="tensord-")
        self.config_path = Path(self._folder.name) / "tensord.yaml"
        self.tenants, self.config = dict(tenants), dict(config or {})
        self.tokens = dict(tokens or {})
        self.write_config()
        super().__init__("--config", self.config_path, *flags, **options)

    def write_config(self):
        entries = []
        for name, policy in self.tenants.items():
            entries.append({"name": name, **policy})
            if not policy.get("anonymous") and "token_sha256" not in policy:
                entries[-1]["token_sha256"] = sha256(self.tokens.setdefault(name, new_token()))
        settings = {**self.config, **({"tenants": entries} if entries else {})}
        self.config_path.write_text(json.dumps(settings, indent=1, default=str))

    def metadata(self, name):
        """What a stock gRPC client sends to be this tenant."""
        return (("authorization", f"Bearer {self.tokens[name]}"),)

    def reload(self, tenants=None, *, text=None, timeout=30):
        """Writes the file again, or `text` in its place, and sends SIGHUP.

        Returns whether the daemon took it. The log level must be info or debug.
        """
        if tenants is not None:
            self.tenants = dict(tenants)
        if text is None:
            self.write_config()
        else:
            self.config_path.write_text(text)
        seen, deadline = len(self.log()), time.monotonic() + timeout
        self.process.send_signal(signal.SIGHUP)
        while time.monotonic() < deadline and self.process.poll() is None:
            news = self.log()[seen:]
            if RELOADED in news or NOT_RELOADED in news:
                return RELOADED in news
            time.sleep(0.005)
        raise RuntimeError(f"the daemon did not answer SIGHUP:\n{self.log()}")

    def __exit__(self, *error):
        with self._folder:
            super().__exit__(*error)
