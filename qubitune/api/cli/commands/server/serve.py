"""`qubitune serve` and `qubitune mcp`."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from qubitune.api.cli import model_options, options, remote
from qubitune.api.cli.output import refusals_reported
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError


def serve(
    chip: options.Chip = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 takes any.")] = 8765,
    state: options.State = options.DEFAULT_STATE,
    store: options.Store = None,
    raw_data: options.RawData = None,
    ray_address: options.RayAddress = None,
    tasks: options.TaskFolders = None,
    folder: Annotated[
        Path | None, typer.Option(help="The lab's parameter files, for applying commits.")
    ] = None,
    webhook: Annotated[
        str | None,
        typer.Option(
            envvar="QUBITUNE_WEBHOOK", help="Post questions, ends and a watch's news here."
        ),
    ] = None,
    seed: options.Seed = None,
    faults: options.Faults = None,
    fault: options.PlacedFaults = None,
    join: options.Join = None,
    runner_actors: options.RunnerActors = None,
    time_scale: options.TimeScale = None,
    watch_speed: Annotated[
        float,
        typer.Option(help="Under a watch, a twin's idle time passes this much faster."),
    ] = 1.0,
    model: model_options.Model = None,
    model_url: model_options.ModelUrl = None,
    shadow: model_options.Shadow = False,
    model_timeout: model_options.ModelTimeout = None,
    model_temperature: model_options.ModelTemperature = None,
    without_model: Annotated[
        bool, typer.Option("--without-model", help="Drop the model that steered the last server.")
    ] = False,
    ray: options.UseRay = True,
) -> None:
    """Serve one chip to people, scripts and agents, until Ctrl-C or SIGTERM."""
    import threading
    from contextlib import AsyncExitStack, suppress

    from qubitune.api.client import credentials
    from qubitune.api.loop_thread import LoopThread
    from qubitune.api.rest.server import serving
    from qubitune.api.setup.chip_setup import ChipSetup
    from qubitune.api.terminal.progress import announce

    # Only noted, so that a signal can cut neither the start nor the stop short.
    stop = threading.Event()
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    with refusals_reported(False):
        if chip is None:
            raise BadInputError("name a chip: qubitune serve --chip twin-16")
        # Taken out, so that no driver, task or Ray process inherits it.
        secret = credentials.checked_secret(os.environ.pop(credentials.TOKEN_VARIABLE, "").strip())
        setup = ChipSetup(
            chip,
            state=state,
            store=store,
            raw_data=raw_data,
            ray_address=ray_address,
            task_folders=tasks or (),
            seed=seed,
            faults=faults,
            placed_faults=fault or (),
            evaluator=model_options.chosen_evaluator(
                model, model_url, shadow, model_timeout, model_temperature
            ),
            join=join,
            runner_actors=runner_actors,
            time_scale=time_scale,
            use_ray=ray,
        )
        server = serving(
            setup,
            port,
            secret=secret,
            webhook=webhook,
            folder=folder,
            without_model=without_model,
            watch_speed=watch_speed,
            announce=announce,
        )
        loop, exits = LoopThread(), AsyncExitStack()
        try:
            url = loop.run(exits.enter_async_context(server)).url
            token = credentials.TOKEN_VARIABLE if secret else state / credentials.TOKEN_FILE
            name = setup.chip.id + " (simulated)" * setup.simulated
            announce(f"Serving {name} and its console at {url}; the operator's token is in {token}")
            while not stop.wait(0.5):
                pass
            with suppress(OSError):  # After SIGHUP the terminal is gone.
                announce("Stopping once the hardware is idle. Campaigns go on at the next start.")
        finally:
            try:
                loop.run(exits.aclose())
            finally:
                loop.stop()


def mcp(
    server: Annotated[str | None, typer.Option(help="Its address. Else QUBITUNE_URL.")] = None,
    skill: Annotated[bool, typer.Option("--skill", help="Print the agent skill and end.")] = False,
) -> None:
    """Give an AI agent its tools over MCP, on standard input and output. Set QUBITUNE_TOKEN."""
    from qubitune.api.skill import SKILL_TEXT
    from qubitune.api.terminal.progress import announce

    if skill:
        say(*SKILL_TEXT.splitlines())
        return
    from qubitune.api.mcp.tools import build_server

    with remote.connected(server, state=None) as client:
        build_server(client, announce).run()


COMMANDS = [serve, mcp]
