"""Interprets a Qblox sequencer's program, as far as Qibolab's compiler uses the language."""

from typing import NamedTuple

_WORD, _FULL_GAIN, _PHASE_STEPS = 2**32, 2**15 - 1, 10**9
_SHORTEST_NS, _LONGEST_NS = 4, 2**16 - 1


class Played(NamedTuple):
    at_ns: int
    waveforms: tuple[int, int]
    gain: float
    nco_hz: float
    phase_turns: float


class Acquired(NamedTuple):
    at_ns: int
    acquisition: int
    bin: int


class Stretch(NamedTuple):
    """From one `wait_sync` to the next, with times from its start."""

    plays: list[Played]
    acquires: list[Acquired]
    length_ns: int


class Run(NamedTuple):
    shots: int
    passes: list[list[Stretch]]
    """The first two shots. The outermost loop is cut short, since the others are as the second."""


def interpret(text, nco_hz):
    lines, labels = _parsed(text)
    outermost = max(at for at, (name, _) in enumerate(lines) if name == "loop")
    counter = lines[outermost][1][0]
    registers, shots, passes, stretches = {}, None, [], []
    plays, acquires, now_ns, is_synced = [], [], 0, False
    gain, phase_turns, latched, at = 1.0, 0.0, [], 0

    def value(word):
        return registers[word] if word[0] == "R" else int(word) % _WORD

    def signed(word):
        return (value(word) + _WORD // 2) % _WORD - _WORD // 2

    while (name := lines[at][0]) != "stop":
        words, here, at = lines[at][1], at, at + 1
        if name in ("play", "acquire", "upd_param"):
            for setting, number in latched:
                if setting == "set_freq":
                    nco_hz = number / 4
                elif setting == "set_awg_gain":
                    gain = number / _FULL_GAIN
                else:
                    phase_turns = (phase_turns + number / _PHASE_STEPS) * (setting != "reset_ph")
            latched = []
        if name == "play":
            waveforms = value(words[0]), value(words[1])
            plays.append(Played(now_ns, waveforms, gain, nco_hz, phase_turns))
        elif name == "acquire":
            acquires.append(Acquired(now_ns, value(words[0]), value(words[1])))
        elif name == "wait_sync":
            if is_synced:
                stretches.append(Stretch(plays, acquires, now_ns))
            plays, acquires, now_ns, is_synced = [], [], 0, True
        elif name in ("set_freq", "set_awg_gain", "set_ph_delta", "reset_ph"):
            latched.append((name, signed(words[0]) if words else 0))
        elif name == "move":
            registers[words[1]] = value(words[0])
            if words[1] == counter and shots is None:
                shots, registers[counter] = registers[counter], min(registers[counter], 2)
        elif name in ("add", "sub"):
            sign = 1 if name == "add" else -1
            registers[words[2]] = (value(words[0]) + sign * value(words[1])) % _WORD
        elif name == "jlt":
            at = labels[words[2]] if value(words[0]) < value(words[1]) else at
        elif name == "loop":
            registers[words[0]] = (registers[words[0]] - 1) % _WORD
            at = labels[words[1]] if registers[words[0]] else at
            if here == outermost:
                # The next shot's `upd_param` comes before its `wait_sync`.
                passes.append([*stretches, Stretch(plays, acquires, now_ns + _SHORTEST_NS)])
                stretches, is_synced = [], False
        elif name not in ("wait", "upd_param", "nop"):
            raise ValueError(f"unknown instruction {name}")
        if name in ("play", "acquire", "upd_param", "wait", "wait_sync"):
            if not _SHORTEST_NS <= (duration_ns := value(words[-1])) <= _LONGEST_NS:
                raise ValueError(f"a sequencer cannot {name} for {duration_ns} ns")
            now_ns += duration_ns
    if not shots:
        raise ValueError("a loop of no shots would run for 2^32")
    return Run(shots, passes)


def _parsed(text):
    lines, labels = [], {}
    for line in text.splitlines():
        label, _, code = line.rpartition(":")
        if label:
            labels[f"@{label.strip()}"] = len(lines)
        if code.strip():
            name, *words = code.replace(",", " ").split()
            lines.append((name, words))
    return lines, labels
