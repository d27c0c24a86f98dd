"""The Python side of Cordon's workbenches. It only computes: Go keeps the state, and decides."""
