import pytest

from qubitune.api.python.lab import Lab
from qubitune.api.setup.chip_file import load_chip
from qubitune.graph.scheduling.topology import conflict_graph
from qubitune.hardware.twin.chips import twin_chip
from qubitune.model.errors import BadInputError


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("separator", ":-")
def test_the_published_wiring_gives_the_same_conflicts_in_both_spellings(tmp_path, separator):
    twin, config = twin_chip("twin-64"), tmp_path / "64Q/config"
    config.mkdir(parents=True)
    (config / "chip.yaml").write_text("64Q: {name: old layout, n_qubits: 64}")
    boxes = {box for qubit in twin.qubits.values() for box in qubit.boxes}
    (config / "box.yaml").write_text("".join(f"q-{box}: {{}}\n" for box in boxes))
    wiring = "64Q:\n"
    for mux in range(16):
        own = twin.qubits[str(4 * mux)].boxes
        drive, read = (f"q-{box}{separator}" for box in (own[0], own[-1]))
        ports = ", ".join(f"'{drive}{port}'" for port in (2, 4, 9, 11))
        wiring += f"  - {{mux: {mux}, ctrl: [{ports}], read_out: '{read}1', read_in: '{read}0'}}\n"
    (config / "wiring.yaml").write_text(wiring)

    chip, backend = load_chip(config.parent)
    strict = twin.conflicts.model_copy(update={"mixed_box_classes": True})
    wanted = conflict_graph(twin.model_copy(update={"conflicts": strict}))
    assert set(map(frozenset, conflict_graph(chip).edges)) == set(map(frozenset, wanted.edges))
    assert set(map(frozenset, chip.couplings)) == set(map(frozenset, twin.couplings))
    assert (chip.id, backend.capabilities.sample_period_ns) == ("64Q", 2.0)


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("wiring", "UNIT2A-1\n", "UNIT2A/1\n", r"wiring.yaml:9: demo16\[1\].read_out: .* no port"),
        ("wiring", "UNIT2A-1\n", "UNIT2A\n", "is no port"),
        ("wiring", "UNIT2A-1\n", "UNIT2-1\n", "did you mean 'UNIT2A'"),
        ("wiring", "    read_in: UNIT2A-0\n", "", "read_in: is required"),
        ("wiring", "read_in: UNIT2A-0", "read_in: UNIT2A-0\n    pmp: UNIT1A-3", "pmp: unknown key"),
        ("wiring", ", UNIT2A-11", "", "at least 4"),
        ("wiring", "mux: 3", "mux: 0", "wired twice"),
        ("wiring", "mux: 3", "mux: 4", "no MUX 4"),
        ("wiring", "demo16:", "demo61:", "has no 'demo16'"),
        ("wiring", "demo16:", "demo16: []\nother:", "at least 1"),
        ("chip", "square_lattice", "heavy_hex", "square_lattice"),
        ("chip", "16\n", "20\n", "must fill a square"),
        ("system", "demo16:\n", "other: {}\ndemo16:\n", "describes other, demo16; choose"),
    ],
)
def test_wiring_that_is_not_understood_is_an_error(qubex_folder, file, old, new, words):
    rewrite(qubex_folder / f"config/{file}.yaml", old, new)
    with pytest.raises(BadInputError, match=words):
        load_chip(qubex_folder)


def test_a_chip_file_chooses_the_system_and_may_relax_the_rules(qubex_folder, tmp_path):
    rewrite(qubex_folder / "config/system.yaml", "demo16:\n", "other: {}\ndemo16:\n")
    (file := tmp_path / "chip.yaml").write_text(
        "backend: {name: qubex, options: {folder: lab, system: demo16}}\n"
        "conflicts: {mixed_box_classes: false}\nmax_amplitude: 0.5\n"
    )
    chip, _ = load_chip(file)
    assert list(chip.qubits) == ["0", "1", "2", "3", "12", "13", "14", "15"]
    assert (chip.conflicts.mixed_box_classes, chip.max_amplitude) == (False, 0.5)
    rewrite(file, "system:", "sytem:")
    with pytest.raises(BadInputError, match=r"chip.yaml:1: backend.options.sytem: .* 'system'"):
        load_chip(file)


def test_the_labs_values_and_readout_length_are_the_start(qubex_folder, tmp_path):
    defaults = qubex_folder / "params/demo16/measurement_defaults.yaml"
    defaults.write_text("schema_version: 1\nreadout: {duration_ns: 512}\n")
    lab = Lab(qubex_folder / "config", state=tmp_path / "state")
    assert lab.stored()["12"].numbers == {
        "qubit_frequency": 8.11,
        "readout_frequency": 10.14,
        "control_amplitude": 0.08,
        "readout_amplitude": 0.12,
    }
    assert lab.tasks["CheckT1"].spec.with_defaults({})["readout_duration"] == 512
    assert lab.validate("tuneup") and not lab.simulated


def test_the_design_is_what_the_files_say_and_else_what_the_chip_file_does(qubex_folder):
    chip, _ = load_chip(qubex_folder)
    assert chip.design_of("12") == {
        "qubit_frequency": 8.11,
        "anharmonicity": -0.375,
        "control_amplitude": 0.08,
        "readout_frequency": 10.14,
        "readout_amplitude": 0.12,
    }
    backend = {"name": "qubex", "options": {"folder": str(qubex_folder)}}
    chip, _ = load_chip({"backend": backend, "design": {"anharmonicity": -0.3}})
    assert chip.design_of("12")["anharmonicity"] == -0.3
    assert Lab(qubex_folder, state=qubex_folder / "state").validate("bringup")


def test_a_folder_with_only_the_older_combined_files_can_be_tuned_up(qubex_folder):
    params, sections = qubex_folder / "params/demo16", {"params": "", "props": ""}
    for path in sorted(params.iterdir()):
        rows = path.read_text().partition("data:\n")[2].replace("  Q", "    Q")
        sections["params" if "amplitude" in path.stem else "props"] += f"  {path.stem}:\n{rows}"
        path.unlink()
    for name, text in sections.items():
        (params / f"{name}.yaml").write_text(f"other:\n  t1: {{Q12: 1}}\ndemo16:\n{text}")
    lab = Lab(qubex_folder, state=qubex_folder / "state")
    assert lab.validate("tuneup")
    assert lab.stored()["12"].numbers["control_amplitude"] == 0.08
    assert "t1" not in lab.stored()["12"].numbers


@pytest.mark.parametrize(
    ("place", "options"),
    [
        ("calibration/demo16/calib_note.json", {}),
        ("calibration/calib_note.json", {}),
        (".calibration/demo16.json", {}),
        ("../notebooks/mine.json", {"note": "../notebooks/mine.json"}),
    ],
)
def test_the_note_is_found_where_qubex_keeps_it(qubex_folder, place, options):
    (path := qubex_folder / place).parent.mkdir(parents=True)
    path.write_text('{"hpi_params": {"Q12": {"amplitude": 0.03, "duration": 48, "tau": 8}}}')
    backend = {"name": "qubex", "options": {"folder": str(qubex_folder), **options}}
    values = load_chip({"backend": backend})[1].initial_values()["12"]
    assert [values[f"hpi_{part}"] for part in ("amplitude", "length", "ramp")] == [0.03, 48, 8]


def test_another_folder_is_no_chip(tmp_path):
    with pytest.raises(BadInputError, match="is no Qubex folder"):
        load_chip(tmp_path)
