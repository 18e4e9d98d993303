"""Hypothesis strategies for testing code that handles messages and traces.

This module alone needs hypothesis, which the `testing` extra installs.
"""

from ._messages import encodings, messages, mutated_encodings
from ._traces import memory_logs, profiles, runs

__all__ = ["encodings", "memory_logs", "messages", "mutated_encodings", "profiles", "runs"]
