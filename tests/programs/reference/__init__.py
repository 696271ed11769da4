"""One refinement iteration in plain double precision, sharing no code with firn.

It takes one particle at a time and keeps every sample. `iteration.iterate` is the driver, and
`files.read_state` reads its input from the files of any iteration of firn or RELION.

Symbols: N box, a pixel size, p padding, n = 2R current size, k image frequency and q map frequency
in cycles per box, j = round(|k|) shell. Transforms carry 1 / N^2, for maps too, and variances are
per real component.
"""
