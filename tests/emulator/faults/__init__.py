"""Planted faults, for testing the emulator itself."""
