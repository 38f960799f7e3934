"""Ten weeks of retraining with few labels, by the deployment that a schedule starts."""

import pytest

import greedy
from greedy_infra.s3 import S3Bucket
from tests.support.weeks import check_ten_weeks, ten_weeks_spec

# This is too long for a turn of CI, which runs the same ten weeks in one process instead.
pytestmark = [pytest.mark.slow, pytest.mark.turn(name=None)]


def test_ten_weeks_on_the_stack(stack):
    bucket = S3Bucket("s3://greedy/data", 120)
    spec = ten_weeks_spec(root=bucket.uri("weekly"))

    def run(table):
        bucket.write("weekly/train.csv", table.to_csv(index=False).encode())
        greedy.deploy(spec)
        run_id = stack.start("pretrain/weekly")
        return greedy.result(run_id, wait=True)

    check_ten_weeks(run)
