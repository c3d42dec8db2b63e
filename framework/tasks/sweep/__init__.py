"""`moyo sweep`: a search over the settings of any job, by Optuna."""
