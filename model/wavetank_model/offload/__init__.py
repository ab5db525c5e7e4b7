"""The conversation-history offload as a specification.

Handlers move a conversation's older messages from Restate's state to files. `contract` says how a
reader puts the two together again, `invariants` what must hold, and `checks` judges a run.
"""
