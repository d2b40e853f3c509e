"""The tables of one section."""

from cl_sweeps.report.formats import Table
from cl_sweeps.report.tables import comparisons, listings, means, probes, tuning
from cl_sweeps.report.tables.source import Source

MAKERS = (  # in the order of the page
    means.results,
    comparisons.validation_comparisons,
    comparisons.comparisons,
    comparisons.balanced_comparisons,
    comparisons.incremental_comparisons,
    comparisons.ece_comparisons,
    means.online,
    comparisons.anytime_comparisons,
    comparisons.min_accuracy_comparisons,
    comparisons.stability_gap_comparisons,
    means.domains,
    means.classes,
    comparisons.not_comparable,
    comparisons.not_compared,
    tuning.winners,
    tuning.trials,
    tuning.best_lambda,
    means.readouts,
    probes.gradients,
    probes.diagnostics,
    listings.runs,
    listings.other_code,
)
NAMES = {maker.__name__: maker for maker in MAKERS}  # which are also those of the tables' files


class Tables(Source):
    def one(self, name: str) -> Table:
        return NAMES[name](self)

    def all(self) -> dict[str, Table]:
        """Those that have rows."""
        return {name: table for name in NAMES if (table := self.one(name)).rows}
