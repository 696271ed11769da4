data_
_rlnTomoParticlesFile .
_rlnTomoTomogramsFile .
_rlnTomoTrajectoriesFile ""
