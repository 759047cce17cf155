"""Asks a daemon's --http as Prometheus, a probe or a browser would."""

import http.client
import re
import socket
from collections import namedtuple

HTTP = ("--device", "cpu", "--http", "127.0.0.1:0")
Reply = namedtuple("Reply", "code headers text")


def connection_to(daemon, tls=None):
    if tls:
        return http.client.HTTPSConnection(daemon.http, timeout=30, context=tls)
    return http.client.HTTPConnection(daemon.http, timeout=30)


def raw_socket(daemon):
    host, port = daemon.http.rsplit(":", 1)
    return socket.create_connection((host, int(port)), timeout=30)


def ask(connection, path="/metrics", token=None, headers=None, verb="GET", body=None):
    bearer = {"Authorization": f"Bearer {token}"} if token else {}
    connection.request(verb, path, body, {**bearer, **(headers or {})})
    reply = connection.getresponse()
    return Reply(reply.status, reply.headers, reply.read().decode())


def get(daemon, *arguments, tls=None, **options):
    connection = connection_to(daemon, tls)
    try:
        return ask(connection, *arguments, **options)
    finally:
        connection.close()


class Metrics:
    """One scrape. metrics("name", tenant="ann") is the sum of the samples with those labels."""

    def __init__(self, daemon, token=None):
        code, _, self.text = get(daemon, token=token)
        assert code == 200, self.text
        self.samples = [
            (name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(\{.*\}|) (\S+)$", self.text, re.M)
        ]

    def __call__(self, name, **labels):
        found = [v for n, has, v in self.samples if n == name and labels.items() <= has.items()]
        assert found, f"no {name} with {labels}"
        return sum(found)

    def values_of(self, label):
        return {labels[label] for _, labels, _ in self.samples if label in labels}
