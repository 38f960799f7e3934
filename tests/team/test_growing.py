"""The deployment `grow`, on the real stack."""

from itertools import pairwise

import pytest

import greedy

pytestmark = [pytest.mark.slow, pytest.mark.turn(name="services")]


def test_two_workers_train_candidates_at_once(stack, new_spec):
    spec = new_spec(finetune={"kind": "linear"})
    greedy.deploy(spec)
    run_id = stack.start(f"grow/{spec['name']}", minutes=1)
    result = greedy.result(run_id, wait=True)
    assert result["error"] < 0.2 and set(result["grown"]) == {"layers", "finetune", "disturbances"}
    children = sorted(stack.children(run_id), key=lambda child: child["start_time"])
    assert {child["work_pool_name"] for child in children} == {"gpu"}
    assert any(later["start_time"] < earlier["end_time"] for earlier, later in pairwise(children))
