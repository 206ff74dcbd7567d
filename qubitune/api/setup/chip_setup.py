"""A chip, its tasks and its stored values: all that is needed to check a plan or to host one."""

import getpass
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from qubitune.api.setup.chip_file import ChipSource, load_chip
from qubitune.api.setup.chip_lock import sole_use
from qubitune.api.setup.plan_file import PlanFile, PlanSource
from qubitune.api.setup.preparation import Prepared, prepare
from qubitune.engine.apply.file_memory import FileMemory
from qubitune.engine.apply.lab_edits import lines_to_import
from qubitune.engine.core.evaluator import Evaluator, steering_name
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import LocalRuntime, Runtime
from qubitune.engine.core.wall_clock import now
from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.engine.preflight.task_inputs import tasks_on
from qubitune.engine.records.flux_lines import with_lines_followed
from qubitune.engine.records.lab_gates import reformed_gates
from qubitune.engine.records.value_changes import require_physical
from qubitune.engine.runner.plan_runner import BUILT_IN_PLANNERS
from qubitune.graph.planner import Planner
from qubitune.hardware.backend import Simulator, Surveyed, first_values, joins
from qubitune.hardware.gate_forms import form_of
from qubitune.hardware.lab_files.parameter_files import KeepsParameterFiles
from qubitune.ledger.restrictions import Restrictions
from qubitune.ledger.storage import DEFAULT_STATE_DIRECTORY, Storage
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import describe_chip
from qubitune.ledger.values import ValueStore
from qubitune.model.chip import Selection, canonical_target, is_coupling, key_of, keyed, qubits_of
from qubitune.model.crosstalk import surveyed_values
from qubitune.model.errors import BadInputError
from qubitune.model.grant import Caller, Role
from qubitune.model.knowledge import known_parameters
from qubitune.model.parameters import FLUX_BIAS, FLUX_SETTING
from qubitune.model.values.stored import Calibration, given_values
from qubitune.model.wiring import mates_of
from qubitune.tasks.catalog import load_catalog

if TYPE_CHECKING:
    from qubitune.engine.host import Host


def local_operator() -> Caller:
    """Whoever can write the state directory is its operator."""
    return Caller(name=getpass.getuser(), role=Role.OPERATOR)


class ChipSetup:
    """Creating one starts nothing and writes nothing."""

    def __init__(
        self,
        chip: ChipSource,
        *,
        state: str | Path = DEFAULT_STATE_DIRECTORY,
        store: str | None = None,
        raw_data: str | None = None,
        seed: int | None = None,
        faults: float | None = None,
        placed_faults: Sequence[str] = (),
        task_folders: Sequence[str | Path] = (),
        planners: Mapping[str, Planner] | None = None,
        evaluator: Evaluator | None = None,
        runner_actors: int | None = None,
        time_scale: float | None = None,
        use_ray: bool | None = True,
        ray_address: str | None = None,
        join: bool | None = None,
    ) -> None:
        self.storage = Storage.at(state, store, raw_data)
        self.task_folders = tuple(str(Path(each).expanduser().absolute()) for each in task_folders)
        catalog = load_catalog(self.task_folders)
        self.chip, self.backend = load_chip(
            chip,
            seed=seed,
            faults=faults,
            placed_faults=placed_faults,
            parameters=known_parameters(catalog.infos),
        )
        if join is not None:
            rules = self.chip.conflicts.model_copy(update={"join": join})
            self.chip = self.chip.model_copy(update={"conflicts": rules})
        if self.chip.conflicts.join and (why := self.backend.capabilities.why_not_joined):
            raise BadInputError(
                f"the {self.chip.backend.name} backend {why}; leave out --join and `conflicts.join`"
            )
        self.tasks = tasks_on(self.backend.capabilities, catalog)
        has_own_clock = isinstance(self.backend, Simulator)
        self.simulated = has_own_clock or self.backend.capabilities.emulated
        if time_scale is not None and not (has_own_clock and 0 < time_scale < float("inf")):
            raise BadInputError("the time scale must be above 0, and is for a simulated chip only")
        if runner_actors is not None and runner_actors < 1:
            raise BadInputError("there must be at least one runner actor")
        if use_ray is None:
            use_ray = bool(ray_address) or not has_own_clock
        if ray_address and not use_ray:
            raise BadInputError("a Ray address cannot go with running without Ray")
        self._ray_address = ray_address
        self.planners = {**(planners or {}), **BUILT_IN_PLANNERS}
        self._evaluator, self._runner_actors = evaluator, runner_actors
        self.evaluator_name = steering_name(evaluator)
        self._time_scale, self._use_ray = time_scale, use_ray

    def prepare(self, plan: PlanSource, targets: Selection | None = None) -> Prepared | None:
        """The campaign that `plan` stands for, or None if it selects no qubit.

        It leaves out the qubits that an operator has excluded.
        """
        file = PlanFile(plan, self.tasks, self.planners)
        evaluator = self.evaluator_name
        on_backend = ChipOnBackend(self.chip, self.backend.capabilities, self.task_folders)
        return prepare(
            file,
            targets,
            on_backend,
            self.tasks,
            self.calibrations(),
            self.planners,
            evaluator,
            self._excluded(),
            joins(self.chip, self.backend.capabilities, self.simulated),
        )

    def calibrations(self) -> dict[str, Calibration]:
        """Each target's present values; the backend's own where none are recorded yet."""
        with closing(self.storage.open_to_read()) as ledger:
            store = ValueStore(ledger, self.backend.hardware_id)
            return store.of(self.chip.targets) | self._imports(ledger)

    def _excluded(self) -> dict[str, str]:
        with closing(self.storage.open_to_read()) as ledger:
            return Restrictions(ledger, self.backend.hardware_id).excluded()

    def history(self, target: str | int) -> list[Calibration]:
        """Every change to one target's values, oldest first."""
        try:
            chosen = canonical_target(target)
        except ValueError as error:
            raise BadInputError(str(error)) from None
        with closing(self.storage.open_to_read()) as ledger:
            return ValueStore(ledger, self.backend.hardware_id).history(chosen)

    @asynccontextmanager
    async def hosting(self, announce: Callable[[str], None] | None = None) -> AsyncIterator["Host"]:
        """Starts Ray and the chip's parts, and stops them all at the end."""
        from qubitune.engine.host import Host

        async with AsyncExitStack() as stack:
            hardware_id = self.backend.hardware_id
            self.storage.create()
            with closing(self.storage.open()) as ledger:
                stack.enter_context(sole_use(self.storage.directory, hardware_id))
                host_config = self.record_chip(ledger)
            runtime: Runtime = LocalRuntime()
            if self._use_ray:
                runtime = self._start_ray(stack, host_config, announce)
            host = Host(
                runtime,
                host_config,
                self.tasks,
                self.planners,
                self._evaluator,
                self._runner_actors,
            )
            stack.push_async_callback(host.close)
            await host.ready()
            yield host

    def _start_ray(
        self, stack: AsyncExitStack, host_config: HostConfig, announce: Callable[[str], None] | None
    ) -> Runtime:
        from qubitune.actors.cluster import check_cluster, joined_ray
        from qubitune.actors.local_ray import local_ray

        address = self._ray_address
        url, token_path = stack.enter_context(
            joined_ray(address) if address else local_ray(self.storage.directory)
        )
        if announce and url:
            announce(f"Ray dashboard: {url}" + (f" (token in {token_path})" if token_path else ""))
        # Ray may be imported only now that its settings are in place.
        from qubitune.actors.runtime import RayRuntime

        check_cluster(host_config)
        return RayRuntime()

    @cached_property
    def _initial_values(self) -> dict[str, dict[str, float]]:
        return first_values(self.chip, self.backend)

    def _memory(self, ledger: Ledger) -> FileMemory | None:
        if isinstance(self.backend, KeepsParameterFiles):
            with suppress(BadInputError):  # It may have no folder.
                files = self.backend.parameter_files(None)
                return FileMemory(ledger, self.backend.hardware_id, files, True)
        return None

    def _imports(self, ledger: Ledger) -> dict[str, Calibration]:
        """A qubit's first values, and later any gate that the lab has reformed in its files, and
        any flux line that it has set anew."""
        store = ValueStore(ledger, self.backend.hardware_id)
        before = store.of(self.chip.targets)
        tunable = {q: before[q] for q in filter(self.chip.is_tunable, self.chip.qubits)}
        memory = self._memory(ledger) if tunable else None
        lines = lines_to_import(memory, tunable) if memory else {}
        moment, source, changes = now(), self.chip.backend.name, {}
        parameters = known_parameters(self.tasks)
        has_files = isinstance(self.backend, KeepsParameterFiles)
        for target, stored in before.items():
            news = self._initial_values.get(target, {})
            if target in self.chip.qubits and target not in tunable:
                news = {name: v for name, v in news.items() if name not in FLUX_SETTING}
            if stored.revision and not has_files:
                news = {
                    n: v for n, v in news.items() if n in FLUX_SETTING and n not in stored.values
                }
            elif stored.revision and news:
                gates = reformed_gates(store, target, news)
                forms = {name: v for gate in gates for name, v in form_of(gate, news).items()}
                own = tuple(f"{gate}_" for gate in gates)
                news = forms | {name: v for name, v in news.items() if name.startswith(own)}
                news |= lines.get(target, {})
            if news:
                require_physical({target: news}, f"the backend {source}", parameters)
                beside = stored.numbers
                for qubit in qubits_of(target) if is_coupling(target) else ():
                    beside |= keyed(qubit, self._initial_values.get(qubit, {}))
                    for mate in mates_of(self.chip, qubit):
                        if (
                            bias := self._initial_values.get(mate, {}).get(FLUX_BIAS.name)
                        ) is not None:
                            beside[key_of(mate, FLUX_BIAS.name)] = bias
                written = given_values(news, beside, parameters=parameters)
                if isinstance(self.backend, Surveyed) and not is_coupling(target):
                    written |= surveyed_values(self.backend.initial_survey(target), news, moment)
                changes[target] = stored.next("import", source, moment, written=written)
        return with_lines_followed(self.chip, before, changes, source, moment)

    def _move_twin(self, ledger: Ledger) -> None:
        from qubitune.api.setup.twin_moves import with_moves
        from qubitune.hardware.twin.backend import Twin

        if isinstance(self.backend, Twin):
            moved = with_moves(self.backend, ledger)
            if moved.backend != self.chip.backend:
                self.chip, self.backend = moved, Twin(moved)

    def record_chip(self, ledger: Ledger) -> HostConfig:
        """Records its description, and the values that its backend starts from."""
        if self.chip.backend.name == "twin":
            self._move_twin(ledger)
        hardware_id, capabilities = self.backend.hardware_id, self.backend.capabilities
        values = ValueStore(ledger, hardware_id)
        imports = self._imports(ledger)
        if memory := self._memory(ledger):
            memory.started(self.chip.targets, imports)
        ledger.append(values.changes(imports))
        return HostConfig(
            storage=self.storage,
            chip=self.chip,
            chip_revision=describe_chip(ledger, hardware_id, self.chip),
            hardware_id=hardware_id,
            simulated=self.simulated,
            capabilities=capabilities,
            task_folders=self.task_folders,
            time_scale=self._time_scale,
        )
