"""Stands in for an external reconstruction program and, under that name, for relion_python_blush.

It reads what Blush is documented to read, and writes the regularised map. It logs its arguments and
times in E.log. STAND_IN holds Python statements, which run just before the map is written.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

from support import mrc, star


def regularised_map(general: star.Table, tau2: np.ndarray) -> np.ndarray:
    real, imaginary, weight = (
        mrc.read(Path(general[f"ExtRecons{name}"][0]))
        for name in ("DataReal", "DataImag", "Weight")
    )
    box, pad = int(general["OriginalImageSize"][0]), round(general.real("PaddingFactor"))
    dimensions, side = int(general["ReferenceDimensionality"][0]), pad * box
    z, y, x = np.ix_(*(np.fft.fftfreq(n, 1 / n) for n in weight.shape[:2]), range(side // 2 + 1))
    shell = np.minimum(np.sqrt(x * x + y * y + z * z) / pad + 0.5, box // 2).astype(int)
    prior = pad**dimensions * general.real("Tau2FudgeFactor") * np.maximum(tau2[shell], 1e-30)
    weight += np.where(shell >= 5, 1 / prior, 1e-30)
    padded = np.fft.irfftn((real + 1j * imaginary) / weight, (*weight.shape[:2], side), (0, 1, 2))
    span = np.arange(box) - box // 2
    z, y, x = np.ix_(span if dimensions == 3 else [0], span, span)
    return box**2 * padded[z, y, x] / np.sinc(np.sqrt(x * x + y * y + z * z) / side) ** 2


def main() -> None:
    start, request = time.time(), Path(sys.argv[1])
    blocks = star.read(request)
    general, spectra = (blocks[f"external_reconstruct_{name}"] for name in ("general", "tau2"))
    assert general.real("ParticleDiameter") > 0
    assert len(spectra.reals("GoldStandardFsc")) == len(spectra.integers("SpectralIndex"))
    state = {
        "request": request,
        "volume": regularised_map(general, spectra.reals("ReferenceTau2")),
        "answer": Path(general["ExtReconsResultStarfile"][0]),
    }
    exec(os.environ.get("STAND_IN", ""), globals(), state)
    mrc.write(Path(general["ExtReconsResult"][0]), state["volume"], general.real("PixelSize"))
    record = {"words": sys.argv[1:], "start": start, "end": time.time()}
    request.with_suffix(".log").write_text(json.dumps(record))
    print("success")


if __name__ == "__main__":
    main()
