from benchmarks.kills.campaigns import Tally, disturb_campaign


def test_killing_each_kind_of_process_breaks_no_promise(make_redis):
    victims = [
        "Session",
        "HardwareLock",
        "TaskWorker",
        "RunnerHost",
        "store",
        "Device",
        "everything",
    ]
    tally = Tally()
    disturb_campaign(tally, 0, iter(victims), targets="0-5", use_redis=True)
    assert tally.violations == []
    assert sorted(tally.kills) == sorted(victims)
    assert tally.qubits_as_undisturbed >= 2
