"""What a case reports, and how it is printed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        text = f"{self.name}: {self.value:,.2f}{self.unit}"
        if self.at_least is not None:
            return f"{text} (target at least {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'})"
        if self.at_most is not None:
            return f"{text} (target at most {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'})"
        return text


@dataclass(frozen=True)
class Report:
    about: str  # what was run, and whatever limits the figures' meaning
    figures: list[Figure] = field(default_factory=list)
    sides: dict[str, dict[str, float]] = field(default_factory=dict)  # the product's and each baseline's own figures

    def __str__(self) -> str:
        sides = [
            f"{side:9} " + "  ".join(f"{name} {value:,.{2 * isinstance(value, float)}f}" for name, value in row.items())
            for side, row in self.sides.items()
        ]
        return "\n  ".join([self.about, *sides, *map(str, self.figures)])
