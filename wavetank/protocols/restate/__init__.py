"""Any Restate application, called with no test code."""
