"""Moved to the re-planning package."""

from ..replanning.deciding import Decision, decide, spent

__all__ = ["Decision", "decide", "spent"]
