"""The conversation-history offload."""
