"""A real redis-server on loopback."""

import shutil
import socket
import subprocess
import time

import redis

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")
INSTALLED = shutil.which("redis-server") is not None


class RedisServer:
    def __init__(self, directory, settings=DURABLE):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self._command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port)]
        self._command += ["--dir", str(directory), "--save", "", *settings]
        self.start()

    def start(self, *settings):
        self.process = subprocess.Popen([*self._command, *settings], stdout=subprocess.DEVNULL)
        for _ in range(600):
            try:
                with redis.Redis(host="127.0.0.1", port=self.port, retry=None) as client:
                    client.ping()
                    return
            except redis.ConnectionError:
                time.sleep(0.05)
        raise RuntimeError("redis-server did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()
