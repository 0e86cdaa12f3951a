"""The networks. Shapes use B sentences, K beams, S source tokens, T target tokens, N cache slots,
R rows, H heads, D model width and V vocabulary size.
"""
