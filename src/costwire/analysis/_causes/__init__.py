"""How `why` finds its answer. `why_result` in `_why.py` shows the whole way.

`workers` gives every instant to a cause, and `subjects` finds what holds each cause's time.
`totals` adds that up over the traces. `findings` then has `explanations` put it into words.
"""
