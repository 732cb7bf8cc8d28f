"""How much a model may ask for. Each limit is an option, and None lifts it."""

from __future__ import annotations

DEFAULTS: dict[str, int] = {
    "max_archive_bytes": 64 * 2**30,
}
