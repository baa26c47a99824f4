"""Tests perfpipe in emulated machines."""
