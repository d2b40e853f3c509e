"""Fixtures for the tests of reports."""

import pytest

from cl_sweeps import cli
from cl_sweeps.report import figures
from cl_sweeps.report.figures.canvas import Canvas
from cl_sweeps.report.options import Options
from cl_sweeps.report.records import Reader
from cl_sweeps.store.layout import Store


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(figures.Figures, "all", lambda self: [])


@pytest.fixture
def command(tiny, tmp_path, monkeypatch, capsys):
    def run(*settings):
        monkeypatch.setattr("signal.signal", lambda *_: None)
        status = cli.main([*tiny, "workers=1", "epochs=1", "report=null", f"store={tmp_path}", *settings])
        return status, capsys.readouterr()

    return run


@pytest.fixture
def drawn(monkeypatch):
    """Call it with a section, for each figure's canvas and caption by name. Nothing is rendered, which saves time."""
    monkeypatch.setattr(Canvas, "picture", lambda self, name, title, caption: (name, (self, caption)))
    reader = Reader(Store("nowhere"))
    return lambda section, **options: dict(figures.Figures(section, Options(**options), reader).all())
