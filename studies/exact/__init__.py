"""Exact certificates that Algorithm 1 is optimal, which rest on no solver's tolerance."""

from .proof import Proof, Unproved, Verdict, prove, verify

__all__ = ["Proof", "Unproved", "Verdict", "prove", "verify"]
