from ..schemas.base import BUCKET_MS


def interval_end(start_ms: int, interval_ms: int) -> int:
    """Intervals are aligned to the clock, and counted afresh from each 15-minute edge so that none crosses one."""
    bucket_ms = start_ms - start_ms % BUCKET_MS
    steps = (start_ms - bucket_ms) // interval_ms + 1
    return bucket_ms + min(steps * interval_ms, BUCKET_MS)
