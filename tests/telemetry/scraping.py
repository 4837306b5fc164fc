"""Reads the port that `--metrics` opens."""

import re
from contextlib import closing
from http.client import HTTPConnection

FLAGS = ["--metrics", "127.0.0.1:0"]


def address(sidecar):
    return "127.0.0.1", int(re.findall(r"Metrics: http://\S+:(\d+)/", sidecar.log)[-1])


def fetch(where, path):
    with closing(HTTPConnection(*where, timeout=60)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def get(sidecar, path):
    return fetch(address(sidecar), path)


def scrape(sidecar):
    """Each sample's value, by its name and labels."""
    lines = get(sidecar, "/metrics")[1].splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}
