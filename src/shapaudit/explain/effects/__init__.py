"""The shape of a feature's effect: ALE, partial dependence and the outcome's own curve."""
