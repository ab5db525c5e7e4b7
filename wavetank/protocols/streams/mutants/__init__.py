"""The stream server and client, each time with one planted bug."""
