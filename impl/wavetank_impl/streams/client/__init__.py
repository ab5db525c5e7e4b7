"""The Durable Streams client."""
