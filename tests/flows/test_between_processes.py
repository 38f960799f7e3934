"""The names and errors that one process hands to another."""

import pytest
from prefect import flow
from prefect.runtime import flow_run

from greedy_core.errors import Diverged, InputError
from greedy_flows.results import error_of, publishing_failure
from greedy_flows.team.names import TaskName
from greedy_flows.team.server import team_server
from greedy_infra.services import open_services
from greedy_tasks.training.train import train_layer


def test_a_task_is_found_by_its_name():
    assert str(TaskName.of(train_layer)) == "greedy_tasks.training.train:train_layer"
    assert TaskName.parse("greedy_tasks.training.train:train_layer").load() is train_layer


@pytest.mark.parametrize(
    "written",
    [
        "json:dumps",
        "greedy_tasks.training.train:fit_layer",
        "greedy_tasks.training.train",
        "greedy_tasks.train:train_layer",
        "greedy_tasks.no.such:task",
        "",
    ],
)
def test_a_name_that_is_no_task_of_ours_is_refused(written):
    with pytest.raises(InputError, match="not one of Greedy's tasks"):
        TaskName.parse(written).load()


def test_a_runs_error_is_raised_again_as_itself(services):
    run_ids = []

    @flow(persist_result=False)
    def diverging():
        run_ids.append(flow_run.id)
        with publishing_failure():
            raise Diverged("layer 1 diverged: badly.\nLower its learning_rate.")

    diverging(return_state=True)
    with team_server(open_services().settings) as server:
        error = error_of(server, server.run(run_ids[0]))
    assert type(error) is Diverged
    assert str(error) == "layer 1 diverged: badly.\nLower its learning_rate."
