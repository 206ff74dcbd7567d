"""A tunable MUX from design values to a CZ, as the manual's plots show it."""

import runpy

from tests.docs.pages import ROOT


def test_the_script_draws_every_flux_task_as_it_passes(tmp_path):
    script = runpy.run_path(ROOT / "docs/draw_tasks.py")
    figures = script["figures_with_flux"](tmp_path)
    assert figures.keys() == set(script["WITH_FLUX"])
    assert not [task for task, figure in figures.items() if figure.failed]
