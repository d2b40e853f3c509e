"""Fixtures for the tests of reports."""

import pytest

from cl_sweeps import cli
from cl_sweeps.report import figures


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
