from benchmarks.kills.applies import disturb_applies
from benchmarks.kills.campaigns import Tally, disturb_campaign
from benchmarks.kills.server import disturb_server


def test_killing_each_kind_of_process_breaks_no_promise(make_redis):
    victims = [
        "Session",
        "TaskWorker",
        "RunnerHost",
        "store",
        "HardwareLock",
        "everything",
    ]
    tally = Tally()
    disturb_campaign(tally, 0, iter(victims), targets="0-5", use_redis=True)
    assert tally.violations == []
    assert sorted(tally.kills) == sorted(victims)
    assert tally.qubits_as_undisturbed >= 2


def test_killing_the_server_and_applies_breaks_no_promise():
    tally = Tally()
    disturb_server(tally, 1, kills=3)
    disturb_applies(tally, 0, kills=2)
    assert tally.violations == []
    assert (tally.kills["serve"], tally.kills.total()) == (3, 5)
