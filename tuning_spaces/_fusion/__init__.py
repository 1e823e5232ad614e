"""The assignments of fused_map: reading them, grouping them, and writing their kernels."""
