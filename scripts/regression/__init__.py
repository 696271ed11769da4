"""The regression runs behind scripts/regress. They work on Python 3.9 and later."""
