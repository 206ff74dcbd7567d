"""How often a vision-language model names the fault that was placed on a simulated qubit.

    python -m benchmarks.evaluation URL MODEL [--seed 0] [--timeout 120]

The model runs in shadow beside real campaigns, so it is asked exactly as it is in use.
"""

import argparse
import tempfile

from qubitune import Lab, ModelEvaluator, Verdicts
from qubitune.gates.agreement import agreement
from qubitune.model.statuses import SUCCESS

DEAD, DETUNED = ("dead", "NO_SIGNAL"), ("detuned=15MHz", "FREQUENCY_MISMATCH")
SOUND = (None, SUCCESS)
CASES = {
    "CheckRabi": dict(enumerate([SOUND, DEAD, DETUNED] * 3 + [SOUND])),
    "CheckT1": dict(enumerate([SOUND, DEAD, SOUND] * 2, start=10)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=120.0)
    parser.add_argument("--state", help="Keep the records here, in a new folder.")
    options = parser.parse_args()
    model = ModelEvaluator(options.url, options.model, shadow=True, timeout_s=options.timeout)
    cases = {qubit: case for each in CASES.values() for qubit, case in each.items()}
    faults = [f"{qubit}:{fault}" for qubit, (fault, _) in cases.items() if fault]
    pairs: dict[str, list[tuple[str, str]]] = {"statistical": [], model.name: []}
    with tempfile.TemporaryDirectory() as scratch:
        state = options.state or scratch
        twin = {"seed": options.seed, "placed_faults": faults}
        with Lab("twin-16", state=state, evaluator=model, use_ray=False, **twin) as lab:
            for task, qubits in CASES.items():
                # One qubit at a time, since so many faults together would pause a campaign.
                for qubit in qubits:
                    lab.run({"nodes": [{"id": "only", "task": task}]}, str(qubit), quiet=True)
                    review = Verdicts(state=state).reviews(str(qubit))[0]
                    opinion = next(each for each in review.evaluations if each.shadow)
                    answer = None if opinion.abstained else opinion.assessment
                    right, said = cases[qubit][1], answer.status if answer else "no answer"
                    pairs["statistical"].append((right, review.status))
                    pairs[model.name].append((right, said))
                    print(f"{task} {qubit}: {right}, fit {review.status}, model {said}", end=" ")
                    print(opinion.error or "", flush=True)
    for judge, found in pairs.items():
        score = agreement("all", "placed fault", judge, found)
        missed = sum(right != SUCCESS and said == SUCCESS for right, said in found)
        doubted = sum(right == SUCCESS and said != SUCCESS for right, said in found)
        print(
            f"{judge} (simulated): {score.agreement:.0%} of {score.results} right, kappa "
            f"{score.kappa:.2f}; {missed} faulty passed, {doubted} sound not passed"
        )


if __name__ == "__main__":
    main()
