data_
loop_
_rlnSpectralIndex
_rlnReferenceTau2
_rlnFourierShellCorrelation
0 1e-3 1
1 2e-4 0.6
5 0 -0.1
