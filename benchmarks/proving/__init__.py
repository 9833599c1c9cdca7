"""Coverage, width, false alarms and power, on worlds drawn from a seed."""
