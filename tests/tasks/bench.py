"""Drives tasks on one twin qubit, with no session, plan or Ray.

bench = Bench(seed=3, faults=["0:detuned=15MHz"])
finding = bench.run(check_chevron.TASK)    # keeps the values of a SUCCESS
assert bench.wrong_values() == []
"""

from dataclasses import replace
from functools import cache

from qubitune.graph.layout import by_mux
from qubitune.hardware.cost import job_seconds
from qubitune.hardware.limits import objection
from qubitune.hardware.program import Port, Reconfigure
from qubitune.hardware.twin import truth
from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.chips import twin_chip
from qubitune.hardware.twin.stale import stale_values
from qubitune.model.chip import BackendChoice
from qubitune.model.statuses import SUCCESS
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
        **limits,
    ):
        """Starts from stale values, or with `cold` from none. `share` of the chip has seeded
        faults, and `limits` are capabilities."""
        self.capabilities, self.output_bounds = replace(Twin.capabilities, **limits), {}
        options = {"seed": seed, "faults": share, "placed_faults": list(faults)}
        options["ordered_shots"] = self.capabilities.interleaves_shots
        backend = BackendChoice(name="twin", options=options)
        changes = {"backend": backend, "max_amplitude": max_amplitude}
        self.chip = _chip(chip).model_copy(update=changes)
        self.twin, self.target, self.seed = Twin(self.chip), target, seed
        self.stored = {} if cold else stale_values(self.twin.fabrication, target)
        self.history, self.may_join = {}, may_join
        self.found = {}
        """The latest value of each output that could be committed."""
        self.measured_at_job = {}
        self.programs = []
        self.chip_seconds = 0.0

    @property
    def transmon(self):
        """The true qubit, as it is now."""
        return self.twin.transmon(self.target, self.history, self.history.get("jobs", 0))

    def play(self, program):
        """Replace this to stand in for a backend that behaves differently."""
        return self.twin.simulate(self.target, program, self.history, ())

    def context(self, spec, run_parameters):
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

    def run(self, task, **run_parameters):
        spec = task.spec
        for name, value in run_parameters.items():
            assert spec.run_parameter(name).problem(value) is None
        started = self.chip_seconds
        finding = self._drive(task.measure(self.context(spec, run_parameters)))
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
        return self.twin, self.target, self.found, self.history, self.measured_at_job, self.stored

    def _drive(self, rounds):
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
            readings = self.play(job)
