"""Accessors for the optional columns that are always set once a point has been timed."""

from layerprof.sweep.point_result import PointResult


def get_call_time(result: PointResult) -> float:
    """Return ET, the median seconds per call."""
    assert result.row.ET is not None
    return result.row.ET


def get_team_size(result: PointResult) -> int:
    """Return the size of the call's largest OpenMP team, or 1 if it was not observed."""
    return result.row.team_size or 1
