from layerprof.sweep.pipeline import MAX_BLOCK_POINTS, split_into_blocks


def test_blocks_are_bounded_and_keep_thread_counts_together(plan):
    sweep_plan = plan(batch=range(1, 30), impl=[1, 2], threads=[1, 2, 3])
    blocks = list(split_into_blocks(sweep_plan, sweep_plan.points))
    assert [point for block in blocks for point in block] == sweep_plan.points
    assert all(len(block) <= MAX_BLOCK_POINTS and len(block) % 3 == 0 for block in blocks)
