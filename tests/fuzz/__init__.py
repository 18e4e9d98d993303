"""Fuzzing and mutation testing. docs/method/fuzzing.md says how to run them."""
