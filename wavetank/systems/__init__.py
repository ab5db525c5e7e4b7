"""Systems: code under test, with all that it runs on."""
