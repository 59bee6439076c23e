"""Masks, segmenters, inpainters and variants. Arrays in, arrays out."""
