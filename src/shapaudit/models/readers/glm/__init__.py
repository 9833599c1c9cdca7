"""statsmodels and glum."""
