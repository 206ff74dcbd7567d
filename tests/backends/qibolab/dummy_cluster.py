"""Qblox's in-process dummy cluster, which assembles what it is sent, with a meter on its wire."""

import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from qblox_instruments.ieee488_2 import ClusterDummyTransport, module_dummy_transport


@dataclass
class Meter:
    uploads: int = 0
    bytes: int = 0
    """Both ways."""
    playing_seconds: float = 0.0
    own_cpu_seconds: float = 0.0
    """Spent in the stand-in, which on real instruments the host would not spend."""
    resets: int = 0


class Wire:
    """Notes what the dummy does not keep: each sequencer's program, and which are armed."""

    def __init__(self):
        self.meter, self.programs, self.armed = Meter(), {}, set()
        self._is_own = False

    @contextmanager
    def own_work(self):
        """What the stand-in itself asks of the dummy is not the host's traffic."""
        began_s, self._is_own = time.thread_time(), True
        try:
            yield
        finally:
            self._is_own = False
            self.meter.own_cpu_seconds += time.thread_time() - began_s

    @contextmanager
    def tapped(self, scratch):
        """The assembler would leave its files in the working directory."""
        in_scratch = SimpleNamespace(**vars(subprocess))
        in_scratch.Popen = partial(subprocess.Popen, cwd=scratch)
        replaced = [
            (module_dummy_transport, "subprocess", in_scratch),
            (module_dummy_transport, "open", lambda name, mode: (scratch / name).open(mode)),
            (ClusterDummyTransport, "_execute_cmd", self._noting()),
            *(
                (ClusterDummyTransport, name, self._metered(name))
                for name in ("write", "write_binary", "read_binary", "readline")
            ),
        ]
        with ExitStack() as stack:
            for owner, name, new in replaced:
                stack.enter_context(patch.object(owner, name, new, create=True))
            yield

    def _metered(self, name):
        real = getattr(ClusterDummyTransport, name)

        def call(transport, *sent):
            if self._is_own:
                return real(transport, *sent)
            began_s = time.thread_time()
            answer = real(transport, *sent)
            self.meter.bytes += sum(map(len, sent)) if answer is None else len(answer)
            self.meter.own_cpu_seconds += time.thread_time() - began_s
            return answer

        return call

    def _noting(self):
        real = ClusterDummyTransport._execute_cmd

        def execute(transport, parts, numbers, arguments, data=None):
            if parts == ["SLOT#", "SEQuencer#", "PROGram"]:
                self.programs[tuple(map(int, numbers))] = transport._decode_bin(data).decode()
            elif parts == ["SLOT#", "SEQuencer#", "ARM"]:
                self.armed.add(tuple(map(int, numbers)))
            elif parts == ["*RST"]:
                # The dummy forgets nothing, where a cluster's outputs fall to zero.
                self.meter.resets += 1
                for module in filter(None, transport._modules.values()):
                    module._port_cfg.clear()
                    module._sequencer_cfg.clear()
            real(transport, parts, numbers, arguments, data)

        return execute
