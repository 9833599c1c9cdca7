"""Interventional SHAP values and interaction values."""
