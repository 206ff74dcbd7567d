"""How far judges agree: confusion matrices and Cohen's kappa."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from qubitune.model.session.evaluation import STATISTICAL_EVALUATOR
from qubitune.model.session.verdict import PEOPLE, Agreement
from qubitune.model.statuses import SUCCESS

_FIRST_REFERENCES = {PEOPLE: 0, STATISTICAL_EVALUATOR: 1}


def agreements(results: Iterable[tuple[str, Mapping[str, str]]]) -> list[Agreement]:
    """For each task and pair of judges. A result is a task's name and each judge's status."""
    pairs: dict[tuple[str, str, str], list[tuple[str, str]]] = defaultdict(list)
    for task_name, statuses in results:
        for reference, judge in combinations(sorted(statuses, key=_rank), 2):
            pairs[task_name, reference, judge].append((statuses[reference], statuses[judge]))
    order = sorted(pairs, key=lambda key: (key[0], _rank(key[1]), _rank(key[2])))
    return [agreement(*key, pairs[key]) for key in order]


def agreement(
    task_name: str, reference: str, judge: str, pairs: Sequence[tuple[str, str]]
) -> Agreement:
    """Each pair is the reference's status and the judge's."""
    counts, total = Counter(pairs), len(pairs)
    rows, columns = (Counter(side) for side in zip(*pairs, strict=True))
    statuses = sorted(rows | columns, key=lambda status: (status != SUCCESS, status))
    same = sum(counts[status, status] for status in statuses)
    # In whole numbers, so that agreement which chance fully explains is found exactly.
    by_chance = sum(rows[status] * columns[status] for status in statuses)
    beyond_chance = total**2 - by_chance
    return Agreement(
        task_name=task_name,
        judge=judge,
        reference=reference,
        results=total,
        agreement=same / total,
        kappa=(same * total - by_chance) / beyond_chance if beyond_chance else None,
        confusion={row: {column: counts[row, column] for column in statuses} for row in statuses},
    )


def _rank(judge: str) -> tuple[int, str]:
    return _FIRST_REFERENCES.get(judge, len(_FIRST_REFERENCES)), judge
