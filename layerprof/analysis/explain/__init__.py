"""Derives findings and causes from stored results. `layerprof.render.explain` words them.

To add a finding, define a `FindingData` subclass and a rule that yields it, list the rule in
`pipeline.py`, and register a renderer with `render_finding`.

To add a cause, add a member to `CauseKind`, define an `Evidence` subclass and a rule that yields a
`Cost` with it, and list the rule in `work.py` (or in `team.py`, for a part of the lost speedup).
Then add its text to `CAUSE_DESCRIPTIONS`, and register the evidence with `describe_evidence`.
"""
