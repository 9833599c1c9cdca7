"""The interface that users of shap-relativities know, as a thin layer over the same code."""
