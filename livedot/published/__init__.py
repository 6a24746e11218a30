"""The networks of two papers on handheld DOT, for comparison with the live model."""
