"""Reading the programs that XLA compiles, which are in a language called HLO.

A program is a list of computations, each of which is a list of instructions. A computation comes
before those that call it, and an instruction before those that use its result. Start at `program`.
"""
