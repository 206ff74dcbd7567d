"""The CPU time and memory that oversized input costs, and large input that is honest.

Each case goes through a command, or to a simulated server whose health is asked meanwhile.
A refusal must come within 2 s; valid input must be read, and its time is only reported.
Usage: python -m benchmarks.speed.large_input [WORD ...], to run only the cases with such a word.
"""

import json
import math
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path
from typing import Any

import httpx
import psutil
import yaml

from qubitune import Client
from qubitune.hardware.twin.chips import twin_chip

MOST_SECONDS, MOST_MB = 2.0, 500
QUBITUNE = [sys.executable, "-m", "qubitune"]
T1 = {"task": "CheckT1"}
ALIASES = "l0: &l0 [0, 0, 0, 0]\n" + "".join(
    f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}, *l{n}, *l{n}]\n" for n in range(20)
)
MERGES = "m0: &m0 {k: 0}\n" + "".join(
    f"m{n + 1}: &m{n + 1} {{<<: [*m{n}, *m{n}]}}\n" for n in range(40)
)


def name(letters: int) -> str:
    """Of few letters, which makes names slow to compare."""
    return "".join(random.choices("ab", k=letters))


def keys(count: int, value: object = 1) -> dict[str, object]:
    return {f"key{n}": value for n in range(count)}


def plans() -> dict[str, Any]:
    def misled() -> list[dict[str, str]]:
        return [T1 | {"id": name(45), "on_pass": name(45)} for _ in range(200)]

    def chain(first: int) -> list[dict[str, str]]:
        return [T1 | {"id": f"{first}.{n}", "on_rollback": f"{first}.{n // 2}"} for n in range(200)]

    return {
        "100,000 unknown keys": {"nodes": [T1], **keys(100_000)},
        "70,000 unknown keys": {"nodes": [T1], **keys(70_000)},
        "70,000 wrong settings": {"nodes": [T1 | {"run_parameters": keys(70_000, "x")}]},
        "70,000 wrong settings in 700 nodes": {
            "stages": [{"nodes": [T1 | {"run_parameters": keys(100, "x")}] * 175}] * 4
        },
        "70,000 unknown settings": {
            "stages": [{"nodes": [T1 | {"run_parameters": keys(100)}] * 175}] * 4
        },
        "70,000 unknown bounds": {"nodes": [T1], "grant": {"output_bounds": keys(70_000, {})}},
        "140,000 wrong targets": {"groups": [{"targets": [0.5] * 140_000, "nodes": [T1]}]},
        "100,000 unknown targets": {
            "groups": [{"targets": list(keys(25)), "nodes": [T1]}] * 4000,
        },
        "70,000 ages": {
            "groups": [{"targets": [f"stale:{n}s" for n in range(70_000)], "nodes": [T1]}]
        },
        "10,000 misspelt edges": {"groups": [{"targets": 0, "nodes": misled()} for _ in range(50)]},
        "4,096 groups": {"groups": [{"targets": "all", "plan": "tuneup"}] * 4096},
        "4,096 groups of one node": {"groups": [{"targets": "all", "nodes": [T1]}] * 4096},
        "10,000 nodes, valid": {"groups": [{"targets": "0-9", "nodes": [T1] * 200}] * 50},
        "10,000 nodes with rollbacks, valid": {
            "groups": [{"targets": "0-9", "nodes": chain(n)} for n in range(50)]
        },
        "10,000 nodes, in another order for each qubit, valid": {
            "groups": [{"targets": f"0-{n % 16}", "nodes": [T1] * 200} for n in range(50)]
        },
        "10,000 nodes under 5,000 gates, valid": {
            "groups": [{"targets": "0-9", "nodes": [T1] * 200}] * 50,
            "grant": {
                "quality_gates": keys(5000, {"minimum": 0}),
            },
        },
    }


def chips() -> dict[str, Any]:
    honest = twin_chip("twin-1024").model_dump(mode="json", exclude_defaults=True)

    def wired(count: int, per_box: int) -> dict[str, Any]:
        qubits = {n: {"mux": n // 4, "boxes": [f"b{n // per_box}"]} for n in range(count)}
        design = honest["design"] | {"qubit_frequency": 5, "readout_frequency": 7}
        return honest | {"qubits": qubits, "couplings": [], "design": design}

    return {
        "1,024 qubits, valid": honest,
        "1,024 qubits on one box, valid": wired(1024, 1024),
        "4,096 qubits, valid": wired(4096, 4),
        "4,096 qubits on one box": wired(4096, 4096),
        "20,000 qubits": wired(20_000, 4),
        "3^40 cliques, valid": wired(120, 1)
        | {
            "conflicts": {
                "mux": False,
                "also": [[a, b] for a, b in combinations(range(120), 2) if a // 3 != b // 3],
            }
        },
        "groups that double": honest
        | {"groups": {"g0": "all"} | {f"g{n + 1}": f"g{n},g{max(n - 1, 0)}" for n in range(9000)}},
        "30,000 misspelt groups": honest | {"groups": {name(45): name(45) for _ in range(30_000)}},
    }


def trace(points: int, separator: str = ",", mark: str = ".") -> str:
    rows = (
        (n, math.exp(-3 * n / points) * math.cos(50 * n / points), random.gauss(0, 0.1))
        for n in range(points)
    )
    text = "".join(f"{n}|{signal + noise:.5f}|{noise:.5f}\n" for n, signal, noise in rows)
    return f"time_ns|i|q\n{text}".replace("|", separator).replace(".", mark)


def files() -> Iterator[tuple[str, str, str, str]]:
    """Each with its command, its file's name and its text."""
    check_plan, check_chip = "validate {} --chip twin-16", "validate tuneup --chip {}"
    texts = {
        "aliases": ALIASES,
        "merges": MERGES,
        "nesting": "[" * 10**6,
        "blank lines": "\n" * 3_900_000,
        "one long text, aliased": f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 100_000}]",
        "a long number": "a: " + "9" * 10**6,
    }
    for case, text in texts.items():
        yield f"plan: {case}", check_plan, "plan.yaml", text
        yield f"Qubex file: {case}", "params import . --chip twin-16", "t1.yaml", text
    for kind, command, cases in (("plan", check_plan, plans()), ("chip", check_chip, chips())):
        for case, data in cases.items():
            unshared = json.loads(json.dumps(data))
            text = yaml.dump(unshared, Dumper=yaml.CSafeDumper, default_flow_style=None)
            yield f"{kind}: {case}", command, f"{kind}.yaml", text
    start = "time_ns,signal\n0,1\n"
    for case, text in {
        "200,000 points, valid": trace(200_000),
        "200,000 points with decimal commas, valid": trace(200_000, ";", ","),
        "400,000 points": trace(400_000),
        "19 million blank lines": start + "\n" * 19_000_000,
        "a million empty rows": start + ",\t,\t,\t,\t,\t,\t,\t,\t,\n" * 10**6,
        "wide rows": start + ("1,1" + "," * 95 + "\n") * 200_000,
        "long titles": ("t, " * 13_000 + "\n") * 500,
        "long spaces": ("t" + " " * 100_000 + "x\n") * 190,
    }.items():
        yield f"trace: {case}", "analyze ramsey {}", "trace.csv", text


def limit_the_child() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def through_commands(wanted: list[str]) -> Iterator[tuple[str, float, float, bool, str]]:
    for case, command, file, text in files():
        if wanted and not any(word in case for word in wanted):
            continue
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
            Path(folder, file).write_text(text)
            child = psutil.Popen(
                [*QUBITUNE, *command.format(file).split()],
                cwd=folder,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                preexec_fn=limit_the_child,
            )
            _, status, usage = os.wait4(child.pid, 0)
            errors.seek(0)
            code, said = os.waitstatus_to_exitcode(status), errors.readline().strip()
        is_right = code == 0 if "valid" in case else code in (2, 3)
        yield case, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, is_right, said[:60]


def requests() -> Iterator[tuple[str, str, Any]]:
    for case, plan in plans().items():
        yield case, "/campaigns/validate", {"plan": plan}
    yield "70,000 unknown keys in the body", "/campaigns/validate", keys(70_000)
    yield "140,000 wrong qubits", "/campaigns/validate", {"plan": "", "targets": [0.5] * 140_000}
    yield "a million targets", "/campaigns/validate", {"plan": "tuneup", "targets": [0] * 900_000}
    steps = [{"type": "CustomOneQubit", "tasks": ["CheckT1"] * 200}] * 20
    spec = {"targets": {"qids": ["0"]}, "steps": steps}
    pipeline = {"chip_id": "twin-16", "spec": spec | {"default_run_parameters": keys(5000)}}
    yield "a pipeline's 5,000 settings", "/calibration-pipelines/validate", pipeline
    policy = {"qids": ["0"], "allowed_tasks": list(keys(100_000))}
    yield "a grant of 100,000 tasks", "/agent-sessions", {"chip_id": "twin-16", "policy": policy}
    plan = plans()["10,000 nodes with rollbacks, valid"]
    yield "10,000 nodes submitted, valid", "/campaigns", {"plan": plan, "hosted": False}


def through_a_server(wanted: list[str]) -> Iterator[tuple[str, float, float, bool, str]]:
    with tempfile.TemporaryDirectory() as state, ThreadPoolExecutor() as sender:
        options = ["--chip=twin-16", "--no-ray", "--port=0", f"--state={state}"]
        server = psutil.Popen([*QUBITUNE, "serve", *options], stderr=subprocess.PIPE)
        try:
            server.stderr.readline()
            with Client(state=state) as client:
                token = client.issue_token("sender", "operator").secret
                http = httpx.Client(base_url=client.server.url, timeout=60, trust_env=False)
            http.headers.update({"Authorization": f"Bearer {token}"})
            http.headers.update({"Content-Type": "application/json"})
            for case, path, body in requests():
                if wanted and not any(word in f"server: {case}" for word in wanted):
                    continue
                content = json.dumps(body, separators=(",", ":"))
                before_s, waits_s = sum(server.cpu_times()[:2]), [0.0]
                reply = sender.submit(http.post, path, content=content)
                while not reply.done():
                    waits_s.append(http.get("/health").elapsed.total_seconds())
                    time.sleep(0.05)
                seconds, code = sum(server.cpu_times()[:2]) - before_s, reply.result().status_code
                is_right = code < 300 if "valid" in case else code < 500
                said = f"{code}; others waited up to {max(waits_s):.2f} s"
                yield f"server: {case}", seconds, server.memory_info().rss / 2**20, is_right, said
        finally:
            server.kill()


def main() -> None:
    random.seed(0)
    failed = False
    for door in (through_commands, through_a_server):
        for case, seconds, peak_mb, is_right, said in door(sys.argv[1:]):
            in_time = seconds <= MOST_SECONDS or "valid" in case
            passed = is_right and in_time and peak_mb <= MOST_MB
            failed |= not passed
            mark = "ok  " if passed else "FAIL"
            print(f"{mark} {seconds:4.1f} s {peak_mb:4.0f} MB  {case}  {said}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
