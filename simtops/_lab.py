"""Task Duration against the launch."""

__all__: list[str] = []
