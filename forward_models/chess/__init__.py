"""Chess: its rules, its notation and its input planes."""

HIGHEST_RATING = 4000  # here, since `moyo uci` needs it before the kernels are loaded
