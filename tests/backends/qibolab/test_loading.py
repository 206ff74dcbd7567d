import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.model.errors import BadInputError

qibolab = pytest.importorskip("qibolab")

from tests.backends.qibolab.qblox_platform import HAS_IQ_MIXER, chip_of, write_platform  # noqa: E402


def dummy_chip(**options):
    return chip_of("01", **{"platform": "dummy"} | options)


def test_a_platform_loads_by_name_in_any_thread_and_leaves_ctrl_c_alone(
    emulator_folder, monkeypatch
):
    monkeypatch.setenv("QIBOLAB_PLATFORMS", str(emulator_folder))
    chip, before = (
        dummy_chip(platform="emulator", names={0: 1, 1: 0}),
        signal.getsignal(signal.SIGINT),
    )
    assert load_chip(chip)[1].initial_values()["0"]["qubit_frequency"] == 2.897
    assert signal.getsignal(signal.SIGINT) is before
    with ThreadPoolExecutor() as threads:
        assert threads.submit(load_chip, chip).result()[1].hardware_id == "qibolab-emulator"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"platform": "absent"}, "backend.options.platform: Qibolab .* cannot load it"),
        ({"folder": "."}, "either `platform` or `folder`"),
        ({"names": {1: "B4"}}, "qubits.1: the platform has no qubit 'B4'"),
        ({"names": {1: 0}}, "as another qubit is"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    with pytest.raises(BadInputError, match=words):
        load_chip(dummy_chip(**options))


def test_a_file_of_another_release_is_refused_with_the_release_to_use(tmp_path):
    pytest.importorskip("qblox_instruments")
    folder = write_platform(tmp_path / "other", iq_mixer=not HAS_IQ_MIXER)
    release = "0.2.17" if HAS_IQ_MIXER else "0.2.16"
    with pytest.raises(BadInputError, match=f"pip install qibolab=={release}.*flux offset"):
        load_chip(chip_of("0", folder=str(folder)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" " * 4_000_001, "over the limit of 4,000,000 bytes"),
        ("[" * 50_000, "over 32 levels"),
        (json.dumps({f"k{n}": 0 for n in range(30_000)}), "finds 30,000 mistakes"),
    ],
    ids=["bytes", "nesting", "keys"],
)
def test_oversized_parameters_are_refused_briefly(tmp_path, text, words):
    (tmp_path / "parameters.json").write_text(text)
    (tmp_path / "platform.py").write_text(
        "import qibolab\ndef create(): return qibolab.Hardware(instruments={}, qubits={})"
    )
    with pytest.raises(BadInputError, match=words):
        load_chip(tmp_path)
