"""Just enough STAR to write the tests' inputs and to read what a refinement writes."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np


class Table(dict[str, list[str]]):
    """Columns of text by label, without the `_rln` prefix. A key-value block has one row."""

    @property
    def row_count(self) -> int:
        return len(next(iter(self.values()), []))

    def reals(self, label: str, default: float | None = None) -> np.ndarray:
        if label not in self and default is not None:
            return np.full(self.row_count, default, dtype=float)
        return np.array(self[label], dtype=float)

    def integers(self, label: str, default: int | None = None) -> np.ndarray:
        return self.reals(label, default).astype(int)

    def real(self, label: str) -> float:
        return float(self[label][0])


def read(path: Path) -> dict[str, Table]:
    blocks: dict[str, Table] = {}
    table, in_loop = Table(), False
    for line in path.read_text().splitlines():
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        fields = shlex.split(line) if '"' in line or "'" in line else line.split()
        if fields[0].startswith("data_"):
            table, in_loop = blocks.setdefault(fields[0][5:], Table()), False
        elif fields[0] == "loop_":
            in_loop = True
        elif fields[0].startswith("_"):
            table[fields[0].removeprefix("_rln")] = [] if in_loop else [fields[1]]
        else:
            for column, field in zip(table.values(), fields, strict=True):
                column.append(field)
    return blocks


def write(path: Path, blocks: Mapping[str, Mapping[str, Sequence[object] | np.ndarray]]) -> None:
    """Writes every block as a loop."""
    lines = []
    for name, columns in blocks.items():
        lines += ["# version 30001", "", f"data_{name}", "", "loop_"]
        lines += [f"_rln{label} #{i}" for i, label in enumerate(columns, 1)]
        lines += [" ".join(map(_field, row)) for row in zip(*columns.values(), strict=True)]
        lines.append("")
    path.write_text("\n".join(lines) + "\n")


def _field(value: object) -> str:
    text = f"{value:.6f}" if isinstance(value, float) else str(value)
    return f'"{text}"' if " " in text else text
