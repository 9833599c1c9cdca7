"""Measurements of speed, and the proving ground."""
