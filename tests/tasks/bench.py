"""Drives tasks on one twin qubit, with no session, plan or Ray.

bench = Bench(seed=3, faults=["0:detuned=15MHz"])
finding = bench.run(check_chevron.TASK)    # keeps the values of a SUCCESS
assert bench.wrong_values() == []

On a tunable chip, such as `chip="twin-flux-16"`, every bias starts at its sweet spot, unless
`biases` is "stale" or "zero". Change `stored["flux_bias"]`, or a mate's in `biases`, at any time.
"""

from dataclasses import replace
from functools import cache

from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.engine.preflight.task_inputs import inputs_of
from qubitune.hardware.cost import job_seconds
from qubitune.hardware.limits import objection
from qubitune.hardware.program import Port, Reconfigure
from qubitune.hardware.twin import truth
from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.chips import twin_chip
from qubitune.hardware.twin.stale import stale_values
from qubitune.model.chip import BackendChoice, is_coupling, key_of
from qubitune.model.statuses import SUCCESS
from qubitune.model.values.dependence import with_bias
from qubitune.model.wiring import by_mux
from qubitune.tasks.task import Context

_chip = cache(twin_chip)


class Bench:
    def __init__(
        self,
        seed=0,
        target="0",
        faults=(),
        *,
        chip="twin-16",
        share=0.0,
        cold=False,
        max_amplitude=1.0,
        may_join=False,
        biases="sweet",
        **limits,
    ):
        """Starts from stale values, or with `cold` from none. `share` of the chip has seeded
        faults, and `limits` are capabilities."""
        options = {"seed": seed, "faults": share, "placed_faults": list(faults)}
        options["ordered_shots"] = limits.get("interleaves_shots", True)
        options["zero_biases"] = biases == "zero"
        backend = BackendChoice(name="twin", options=options)
        changes = {"backend": backend, "max_amplitude": max_amplitude}
        self.chip = _chip(chip).model_copy(update=changes)
        self.twin, self.target, self.seed = Twin(self.chip), target, seed
        self.capabilities, self.output_bounds = replace(self.twin.capabilities, **limits), {}
        sampled = {"sample_period_ns": self.capabilities.sample_period_ns}
        self.twin.capabilities = replace(self.twin.capabilities, **sampled)
        made = self.twin.fabrication
        self.biases = dict(made.stale_biases)
        if self.biases and biases == "sweet":
            self.biases = made.wiring.biases_for({})
        self.stored = {} if cold else self.stale_values(target)
        if target in self.biases:
            self.stored["flux_bias"] = self.biases[target]
        self.history, self.may_join = {}, may_join
        self.found = {}
        """The latest value of each output that could be committed."""
        self.measured_at_job = {}
        self.programs = []
        self.chip_seconds = 0.0

    @property
    def transmon(self):
        """The true qubit, as it is now."""
        jobs = self.history.get("jobs", 0)
        return self.twin.transmon(self.target, self.history, jobs, self.stored_biases)

    @property
    def stored_biases(self):
        own = {self.target: self.stored["flux_bias"]} if "flux_bias" in self.stored else {}
        return self.biases | own

    def stale_values(self, qubit):
        """As stale at the bench's biases as they are at the twin's own."""
        values = stale_values(self.twin.fabrication, qubit)
        if qubit in self.biases:
            here, there = (self.twin.transmon(qubit, {}, 0, each) for each in (self.biases, {}))
            values["qubit_frequency"] += here.frequency_ghz - there.frequency_ghz
        return values

    def stored_of(self, qubit):
        return self.stale_values(qubit) | self._bias_of(qubit)

    def _bias_of(self, qubit):
        return {"flux_bias": self.biases[qubit]} if qubit in self.biases else {}

    def inputs(self, spec):
        """With every mate granted."""
        spec = with_bias(spec) if self.biases else spec
        granted = () if is_coupling(self.target) else self.chip.qubits
        return inputs_of(spec, self.target, self.chip, self.stored, self.stored_of, granted)

    def biased(self, program, inputs):
        """With its flux lines stated and checked, as the worker does."""
        return ChipOnBackend(self.chip, self.capabilities).biased(program, self.target, inputs)

    def play(self, program):
        """Replace this to stand in for a backend that behaves differently."""
        return self.twin.simulate(self.target, program, self.history, ())

    def context(self, spec, run_parameters):
        if self.biases:
            return self._context_from_engine(spec, run_parameters)
        mates = by_mux(self.chip)[self.chip.qubits[self.target].mux]
        return Context(
            inputs={name: value for name, value in self.stored.items() if spec.input(name)},
            run_parameters=spec.with_defaults(run_parameters),
            design=self.chip.design_of(self.target),
            mux_designs=tuple(map(self.chip.design_of, mates)),
            max_amplitude=self.chip.max_amplitude,
            seed=self.seed + len(self.programs),
            capabilities=self.capabilities,
            drive_band=self.capabilities.band(Port.DRIVE, self.target),
            readout_band=self.capabilities.band(Port.READOUT, self.target),
            output_bounds=self.output_bounds,
            may_join=self.may_join,
        )

    def _context_from_engine(self, spec, run_parameters):
        on_backend = ChipOnBackend(self.chip, self.capabilities)
        settings = spec.with_defaults(run_parameters)
        context = on_backend.context(self.target, self.inputs(spec), settings, False)
        seed = self.seed + len(self.programs)
        return replace(context, seed=seed, output_bounds=self.output_bounds)

    def run(self, task, **run_parameters):
        spec = task.spec
        for name, value in run_parameters.items():
            assert spec.run_parameter(name).problem(value) is None
        started = self.chip_seconds
        context = self.context(spec, run_parameters)
        finding = self._drive(task.measure(context), context.inputs)
        assert self.chip_seconds - started <= spec.max_chip_seconds
        if finding.status == SUCCESS:
            for name, (value, _) in finding.values.items():
                self.stored[name] = value
                if not spec.output(name).provisional:
                    self.found[name] = value
                    self.measured_at_job[name] = self.history.get("jobs", 0)
        return finding

    def true_values(self):
        return truth.true_values(*self._committed())

    def wrong_values(self):
        """What would be a wrong commit, among all that was found, which must be something."""
        assert self.found, "no value was found, so none was compared"
        return truth.wrong_commits(*self._committed())

    def _committed(self):
        stored = {key_of(q, "flux_bias"): bias for q, bias in self.biases.items()} | self.stored
        return self.twin, self.target, self.found, self.history, self.measured_at_job, stored

    def _drive(self, rounds, inputs=None):
        readings = None
        while True:
            try:
                job = rounds.send(readings)
            except StopIteration as stop:
                return stop.value
            self.programs.append(job)
            self.chip_seconds += job_seconds(job, self.capabilities)
            if isinstance(job, Reconfigure):
                readings = ()
                continue
            assert not objection(job, self.target, self.capabilities, self.chip.max_amplitude)
            if self.biases:
                job = self.biased(job, inputs or self._committed()[-1])
            readings = self.play(job)
