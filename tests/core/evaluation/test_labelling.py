import torch

from greedy_core.evaluation.worth_labelling import choose, importance
from greedy_core.task import numbered

CLUSTER = torch.arange(300) % 6
ROWS = 10 * torch.eye(6)[CLUSTER] + torch.randn(300, 6, generator=torch.Generator().manual_seed(0))
NONE = torch.zeros(0)


def test_the_first_choices_reach_every_cluster_that_has_no_label():
    assert sorted(CLUSTER[choose(ROWS, NONE, 6)].tolist()) == [0, 1, 2, 3, 4, 5]
    labelled = ROWS[CLUSTER < 3][:30]
    assert sorted(CLUSTER[choose(ROWS, labelled, 3)].tolist()) == [3, 4, 5]


def test_doubt_counts_for_more_as_labels_grow():
    probabilities = torch.where(CLUSTER[:, None] == 0, torch.tensor([0.5, 0.5]), torch.tensor([0.99, 0.01]))

    def doubtful_choices(labels):
        return int((CLUSTER[choose(ROWS, NONE, 12, importance(numbered(2), probabilities, labels))] == 0).sum())

    assert doubtful_choices(0) <= 3
    assert doubtful_choices(500) >= 8


def test_copies_come_last_and_no_row_is_chosen_twice():
    rows = torch.eye(3).repeat(4, 1)
    chosen = choose(rows, NONE, 50)
    assert sorted(chosen) == list(range(12))
    assert len(rows[chosen[:3]].unique(dim=0)) == 3
    assert choose(rows[:1], NONE, 5) == [0]
