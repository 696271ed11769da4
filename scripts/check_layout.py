"""Checks that the folders show the architecture of docs/architecture.md. Run it from the root."""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# A folder may use those of its own line and of the lines above.
LAYERS = [
    ["lib/base"],
    ["lib/geometry", "lib/optics", "lib/fourier"],
    ["star", "lib/io"],
    ["lib/volume"],
    ["lib/backend"],
    ["lib/cpu", "gpu"],
    ["lib/parallel"],
    ["mpi"],
    ["lib/engine"],
    ["lib/methods"],
    ["lib/report", "lib/job"],
    ["lib/tools"],
    ["apps", "scripts/bench"],
]
# Headers of other projects that belong to one folder.
CONFINED = {r"mpi\.h": ("mpi",), r"cuda|cufft": ("gpu",), r"fftw3\.h": ("lib/fourier", "gpu")}
METHOD_WORDS = re.compile(
    r"heli[xc]|filament|gradient|planar|class[23]d|auto.?refine|nonuniform|auto.mask|refine.ctf",
    re.IGNORECASE,
)
MOST_FILES = 40
C_SUFFIXES = {".c", ".h", ".cu", ".cuh"}

Includes = dict[Path, list[Path]]


def layer_of(file: Path) -> int | None:
    for number, folders in enumerate(LAYERS):
        if any(file.is_relative_to(folder) for folder in folders):
            return number
    return None


def included_by(file: Path) -> list[Path]:
    names = re.findall(r'^\s*#\s*include "(.+)"', file.read_text(), re.MULTILINE)
    places = (folder / name for name in names for folder in (Path("lib"), Path(), file.parent))
    return [place for place in places if place.is_file()]


def wrong_directions(includes: Includes) -> Iterator[str]:
    for file, headers in includes.items():
        for header in headers:
            own, other = layer_of(file), layer_of(header)
            if own is None or other is None or other > own:
                yield f"{file} may not include {header}"


def cycles(includes: Includes, unit: Callable[[Path], Path]) -> Iterator[str]:
    uses: dict[Path, set[Path]] = {}
    for file, headers in includes.items():
        uses.setdefault(unit(file), set()).update({unit(h) for h in headers} - {unit(file)})
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield "cycle: " + " uses ".join(map(str, cycle))
            uses[cycle[0]].remove(cycle[1])


def misplaced_words(file: Path) -> Iterator[str]:
    text = file.read_text()
    for header, homes in CONFINED.items():
        if re.search(f"#include <({header})", text) and not any(map(file.is_relative_to, homes)):
            yield f"{file} includes a header that belongs in {homes[0]}"
    if file.is_relative_to("lib/engine") and (word := METHOD_WORDS.search(text)):
        yield f"{file} names a method: {word[0]}"


def crowded_folders(files: list[Path]) -> Iterator[str]:
    sources = (file for file in files if file.suffix in C_SUFFIXES | {".py"})
    for folder, count in Counter(file.parent for file in sources).items():
        if count > MOST_FILES:
            yield f"{folder} has {count} source files; the limit is {MOST_FILES}"


def main() -> int:
    listing = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], text=True)
    files = [file for file in map(Path, listing.splitlines()) if file.is_file()]
    product = [f for f in files if f.suffix in C_SUFFIXES and not f.is_relative_to("tests")]
    includes = {file: included_by(file) for file in product}
    faults = [
        *wrong_directions(includes),
        *cycles(includes, lambda file: file.parent),
        *cycles(includes, lambda file: file.with_suffix("")),
        *(fault for file in product for fault in misplaced_words(file)),
        *crowded_folders(files),
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
