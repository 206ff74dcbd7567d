"""Which calibration notes Qubex opens.

An `Experiment` opens `.calibration/<chip>.json` under its working directory, unless it is given a
path. Only `load_calib_note` looks in the configuration folder, and takes the first note there.
"""

from collections.abc import Sequence
from pathlib import Path

EXPERIMENTS_OWN = ".calibration"
_NAME = "calib_note.json"


def notes_in(home: Path, ids: Sequence[str]) -> list[Path]:
    """Those that exist. `home` holds `config`, and `ids` are the system's and the chip's."""
    # In the older layout, each chip has a folder with its own config, params and calibration.
    root = home.parent if home.name in ids else home
    own = [each / EXPERIMENTS_OWN / f"{chip}.json" for each in (home, root) for chip in ids[-1:]]
    folders = [root / "calibration" / each for each in ids]
    folders += [*(root / each / "calibration" for each in ids), home / "calibration"]
    loaded = [folder / _NAME for folder in folders if (folder / _NAME).is_file()]
    return [*filter(Path.is_file, own), *loaded[:1]]


def new_note(home: Path, ids: Sequence[str]) -> Path:
    """Where `load_calib_note` will find it."""
    return home / "calibration" / ("" if home.name in ids else ids[0]) / _NAME
