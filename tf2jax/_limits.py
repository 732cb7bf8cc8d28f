"""How much a model may ask for. Each limit is an option, and None lifts it."""

from __future__ import annotations

DEFAULTS: dict[str, int] = {
    "max_nesting": 1000,
    "max_traced_nesting": 64,
    "max_nodes": 5_000_000,
    "max_tensor_bytes": 512 * 2**30,
    "max_expanded_bytes": 4 * 2**30,
    "max_set_up_steps": 50_000,
    "max_simulated_ops": 1_000_000,
    "max_stablehlo_seconds": 60,
    "max_archive_bytes": 64 * 2**30,
    "max_archive_members": 100_000,
}
