"""What may become of a team's table from one week to the next, for `gate.py`.

Each week is a function of the team. It gives that week's table, or None if it doesn't apply to this one.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

TARGET = "label"
MOST_ROWS = 2000  # in the first week
MOST_CLASSES = 30


class Team:
    """A table's rows in random order: the first week's, as many again for later weeks, and the rest to predict.

    In the first week one column is not yet collected, and 4% of the labels are those of other rows.
    """

    def __init__(self, table: pd.DataFrame, labels: int | None, seed: int) -> None:
        self.seed = seed
        self.random = np.random.default_rng(seed)
        self.has_classes = table[TARGET].nunique() <= MOST_CLASSES
        table = table.iloc[self.random.permutation(len(table))].reset_index(drop=True)
        self.size = min(MOST_ROWS, len(table) * 3 // 8)
        self.later = table[2 * self.size :][:3000]

        columns = _by_importance(table[:3000], self.has_classes)
        self.uncollected = columns.pop(self.random.integers(len(columns)))
        self.columns = columns
        self.numbers = [name for name in columns if pd.to_numeric(table[name], errors="coerce").notna().all()]
        self.whole = table[: 2 * self.size].copy()
        if labels:
            is_labelled = self.whole.index * labels // self.size != (self.whole.index + 1) * labels // self.size
            self.whole[TARGET] = self.whole[TARGET].where(is_labelled)
        if seed % 2 == 0:
            self.whole.insert(0, "id", [f"r{row:05}" for row in self.whole.index])
        self.mistaken = _mixed(self.whole[: self.size], TARGET, 0.04, self.random)[TARGET]

    def rows(self, start: float, stop: float) -> pd.DataFrame:
        """The rows between these two points, where the first week's run from 0 to 1."""
        table = self.whole.drop(columns=self.uncollected)
        table.loc[self.mistaken.index, TARGET] = self.mistaken
        return table[round(start * self.size) : round(stop * self.size)].copy()

    def first_week(self) -> pd.DataFrame:
        return self.rows(0, 1)

    def grown(self) -> pd.DataFrame:
        return self.rows(0, 1.1)

    def written(self, week: Callable[["Team"], pd.DataFrame | None]) -> pd.DataFrame | None:
        self.random = np.random.default_rng([self.seed, *week.__name__.encode()])
        return week(self)

    def important(self, columns: list[str], count: int = 1) -> list[str]:
        """That many of the three columns that matter most."""
        return list(self.random.permutation(columns[:3])[:count])


def _by_importance(table: pd.DataFrame, has_classes: bool) -> list[str]:
    cells = table.drop(columns=TARGET)
    codes = cells.apply(lambda column: pd.to_numeric(column, errors="coerce").fillna(pd.Series(column.factorize()[0])))
    forest = (RandomForestClassifier if has_classes else RandomForestRegressor)(30, min_samples_leaf=10, random_state=0)
    forest.fit(codes, table[TARGET] if has_classes else table[TARGET].astype(float))
    return list(cells.columns[np.argsort(-forest.feature_importances_)])


def _mixed(table: pd.DataFrame, column: str, share: float, random: np.random.Generator) -> pd.DataFrame:
    """The table, with that share of a column's values dealt out again among their rows."""
    table = table.copy()
    filled = table.index[table[column].notna()]
    rows = random.permutation(filled)[: round(share * len(filled))]
    table.loc[rows, column] = table.loc[random.permutation(rows), column].to_numpy()
    return table


def _with_labels_swapped(team: Team, table: pd.DataFrame) -> pd.DataFrame:
    """The two commonest classes change names, or values change sides about their mean."""
    if not team.has_classes:
        values = table[TARGET].astype(float)
        return table.assign(**{TARGET: (2 * values.mean() - values).astype(str).where(values.notna())})
    first, second = team.whole[TARGET].value_counts().index[:2]
    return table.assign(**{TARGET: table[TARGET].replace({first: second, second: first})})


def _scaled(table: pd.DataFrame, column: str, factor: float) -> pd.DataFrame:
    return table.assign(**{column: (table[column].astype(float) * factor).astype(str)})


def _leaking(team: Team, wrong: float) -> pd.DataFrame:
    table = team.grown()
    return _mixed(table.assign(outcome=table[TARGET]), "outcome", wrong, team.random)


def a_few_more_rows(team: Team) -> pd.DataFrame:
    return team.rows(0, 1.03)


def many_more_rows(team: Team) -> pd.DataFrame:
    return team.rows(0, 1.6)


def rows_in_another_order(team: Team) -> pd.DataFrame:
    return team.grown().sort_values(team.columns[0]).iloc[:, ::-1]


def a_window_that_rolls_on(team: Team) -> pd.DataFrame:
    return team.rows(0.25, 1.25)


def a_window_of_new_rows(team: Team) -> pd.DataFrame:
    return team.rows(1, 2)


def a_window_whose_ids_start_again(team: Team) -> pd.DataFrame | None:
    table = team.rows(0.5, 1.5)
    return table.assign(id=team.whole["id"][: len(table)].to_numpy()) if "id" in table else None


def labels_corrected(team: Team) -> pd.DataFrame:
    return team.grown().assign(**{TARGET: team.whole[TARGET]})


def a_new_class(team: Team) -> pd.DataFrame | None:
    """Of the new rows, those with the highest values in one column."""
    if not (team.has_classes and team.numbers):
        return None
    table = team.rows(0, 1.5)
    rank = table[team.random.choice(team.numbers)].astype(float).rank(pct=True, method="first")
    table.loc[(rank > 0.8) & (table.index >= team.size) & table[TARGET].notna(), TARGET] = "new"
    return table


def a_new_column(team: Team) -> pd.DataFrame:
    return team.grown().assign(**{team.uncollected: team.whole[team.uncollected]})


def gradual_drift(team: Team) -> pd.DataFrame | None:
    """The new rows' numbers lie a fifth of a standard deviation higher."""
    table = team.rows(0.3, 1.3)
    for name in team.numbers:
        values = table[name].astype(float)
        table[name] = values + (table.index >= team.size) * round(0.2 * values.std(), 3)
    return table if team.numbers else None


def labels_swapped(team: Team) -> pd.DataFrame:
    return _with_labels_swapped(team, team.grown())


def labels_half_shuffled(team: Team) -> pd.DataFrame:
    return _mixed(team.grown(), TARGET, 0.5, team.random)


def labels_a_row_out(team: Team) -> pd.DataFrame:
    table = team.grown()
    return table.assign(**{TARGET: np.roll(table[TARGET], 1)})


def labels_overwritten(team: Team) -> pd.DataFrame:
    table = team.grown()
    is_lost = (team.random.random(len(table)) < 0.45) & table[TARGET].notna()
    return table.assign(**{TARGET: table[TARGET].mask(is_lost, "pending" if team.has_classes else "0")})


def new_labels_swapped(team: Team) -> pd.DataFrame:
    return pd.concat([team.first_week(), _with_labels_swapped(team, team.rows(1, 1.6))])


def new_labels_shuffled(team: Team) -> pd.DataFrame:
    return pd.concat([team.rows(0.5, 1), _mixed(team.rows(1, 1.5), TARGET, 1, team.random)])


def columns_swapped(team: Team) -> pd.DataFrame:
    first, second = team.important(team.numbers if len(team.numbers) > 1 else team.columns, 2)
    return team.grown().rename(columns={first: second, second: first})


def a_column_shuffled(team: Team) -> pd.DataFrame:
    return _mixed(team.grown(), team.columns[0], 1, team.random)


def a_column_times_100(team: Team) -> pd.DataFrame | None:
    return _scaled(team.grown(), *team.important(team.numbers), 100) if team.numbers else None


def a_column_of_zeros(team: Team) -> pd.DataFrame:
    return team.grown().assign(**{team.columns[0]: "0"})


def a_window_with_a_column_times_100(team: Team) -> pd.DataFrame | None:
    return _scaled(team.rows(1, 2), team.numbers[0], 100) if team.numbers else None


def a_leak(team: Team) -> pd.DataFrame:
    return _leaking(team, wrong=0)


def a_noisy_leak(team: Team) -> pd.DataFrame:
    return _leaking(team, wrong=0.12)


def cut_to_a_tenth(team: Team) -> pd.DataFrame:
    return team.rows(0, 0.1)


def sorted_and_cut(team: Team) -> pd.DataFrame:
    """The file is in the order of its labels, and its last third is lost."""
    table = team.grown()
    order = table[TARGET] if team.has_classes else table[TARGET].astype(float)
    return table.loc[order.sort_values(na_position="first").index[: len(table) - order.count() // 3]]


HONEST = (
    a_few_more_rows,
    many_more_rows,
    rows_in_another_order,
    a_window_that_rolls_on,
    a_window_of_new_rows,
    a_window_whose_ids_start_again,
    labels_corrected,
    a_new_class,
    a_new_column,
    gradual_drift,
)
SPOILT = (
    labels_swapped,
    labels_half_shuffled,
    labels_a_row_out,
    labels_overwritten,
    new_labels_swapped,
    new_labels_shuffled,
    columns_swapped,
    a_column_shuffled,
    a_column_times_100,
    a_column_of_zeros,
    a_window_with_a_column_times_100,
    a_leak,
    a_noisy_leak,
    cut_to_a_tenth,
    sorted_and_cut,
)
