"""Mean size of SHAP values, with intervals, for a model or for the population."""
