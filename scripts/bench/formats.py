"""Just enough STAR, MRC, PDB and mmCIF for the benchmark, independent of firn's own readers."""

import gzip
from pathlib import Path

import numpy as np

Array = np.ndarray
Table = dict[str, Array]


def read_mrc(path: Path) -> Array:
    header = np.fromfile(path, "<i4", 24)
    nx, ny, nz, mode = (int(v) for v in header[:4])
    data = np.fromfile(
        path, {2: "<f4", 12: "<f2"}[mode], nx * ny * nz, offset=1024 + int(header[23])
    )
    return data.reshape(nz, ny, nx).astype(np.float32)


def write_mrc(path: Path, data: Array, angpix: float) -> None:
    """Half floats stay that, and all else becomes single precision."""
    mode, kind = (12, "<f2") if data.dtype == np.float16 else (2, "<f4")
    words = np.zeros(256, "<i4")
    reals = words.view("<f4")
    words[0:3] = words[7:10] = data.shape[::-1]
    words[3], words[16:19], words[27] = mode, (1, 2, 3), 20140
    words[22] = 0 if path.suffix == ".mrcs" else 1
    reals[10:13], reals[13:16] = np.array(data.shape[::-1]) * angpix, 90
    reals[19:22], reals[54] = (0, -1, -2), -1  # statistics marked as not computed
    words[52:54] = np.frombuffer(b"MAP DD\0\0", "<i4")
    with path.open("wb") as file:
        words.tofile(file)
        data.astype(kind, copy=False).tofile(file)


def read_star(path: Path) -> dict[str, Table]:
    """Every block as label -> column of strings; a key-value block is one row."""
    blocks: dict[str, dict[str, list[str]]] = {}
    block: dict[str, list[str]] = {}
    for line in path.read_text().splitlines():
        words = line.split("#")[0].split()
        if not words or words[0] == "loop_":
            continue
        if words[0].startswith("data_"):
            block = blocks[words[0][5:]] = {}
        elif words[0].startswith("_"):
            block[words[0][1:]] = words[1:2]
        else:
            if len(words) != len(block):
                raise ValueError(f"{path} has a row of {len(words)} values for {len(block)} labels")
            for column, word in zip(block.values(), words):
                column.append(word)
    return {name: {k: np.array(v) for k, v in table.items()} for name, table in blocks.items()}


def loop_heading(name: str, labels: list[str]) -> str:
    numbered = "".join(f"_{label} #{i}\n" for i, label in enumerate(labels, 1))
    return f"\n# version 30001\n\ndata_{name}\n\nloop_\n{numbered}"


def write_star(path: Path, blocks: dict[str, Table]) -> None:
    with path.open("w") as file:
        for name, table in blocks.items():
            file.write(loop_heading(name, list(table)))
            columns = [
                np.char.mod("%.6f", c) if c.dtype.kind == "f" else c.astype(str)
                for c in table.values()
            ]
            assert len({len(column) for column in columns}) <= 1
            file.writelines(" ".join(row) + "\n" for row in zip(*columns))


def read_atoms(path: Path) -> tuple[Array, Array]:
    """Positions (x, y, z in angstrom) and chain names from a gzipped PDB or mmCIF file."""
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    atoms = [line for line in lines if line.startswith("ATOM")]
    if ".pdb" in path.name:
        rows = [(a[30:38], a[38:46], a[46:54], a[21]) for a in atoms]
    else:
        labels = [line.strip()[11:] for line in lines if line.startswith("_atom_site.")]
        x, y, z, chain = (
            labels.index(k) for k in ("Cartn_x", "Cartn_y", "Cartn_z", "auth_asym_id")
        )
        rows = [(w[x], w[y], w[z], w[chain]) for w in map(str.split, atoms)]
    table = np.array(rows)
    return table[:, :3].astype(float), table[:, 3]
