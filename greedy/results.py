"""What the jobs return. The command prints the same objects with `--json`."""

from typing import Any, Literal, NotRequired, TypedDict


class LayerResult(TypedDict):
    digest: str  # the SHA-256 of the encoder file
    reused: bool
    encoder: str  # a path or an s3:// URI
    dataset: str  # a folder of Parquet shards


class Promotion(TypedDict):
    promoted: bool
    reason: str
    against: str | None
    metric: str | None
    champion: float | None
    challenger: float | None
    rows: int


class RunResult(TypedDict):
    model: str
    new_version: bool
    champion: str | None
    promotion: Promotion
    run_id: str  # in MLflow
    flow_run_id: str  # in Prefect
    report: str
    layers: list[LayerResult]
    finetune: dict[str, Any] | None
    metrics: dict[str, float]
    drift: list[dict[str, Any]]
    notes: list[str]


class Step(TypedDict):
    reused: bool
    reason: str
    digest: str | None
    settings: dict[str, Any]


class LayerStep(Step):
    shape: list[int]  # of a row of the layer's output
    bytes: int  # of that output in the store, before compression
    seconds: float  # to train it and compute its output on two CPU cores; rough


class Plan(TypedDict):
    name: str
    data: dict[str, int]
    layers: list[LayerStep]
    finetune: Step | None
    notes: list[str]


class SampleResult(TypedDict):
    model: str
    run_id: str
    flow_run_id: str
    rows: int
    samples: str
    picture: str | None
    output: str | None
    notes: list[str]  # reasons to doubt the samples, such as chains that had not settled


class SweepResult(TypedDict):
    run_id: str
    flow_run_id: str
    metric: str
    best: list[str]  # overrides, as `run` takes them
    results: list[dict[str, Any]]  # best first
    failed: list[dict[str, Any]]
    layers_trained: int
    layers_reused: int


class GrowResult(TypedDict):
    spec: dict[str, Any]  # as `run` takes it
    grown: dict[str, Any]  # its layers, finetune and disturbances
    changed: bool
    summary: list[str]
    metric: str
    error: float | None  # corrected for the choosing; None if time ran out before any score
    given_error: float | None
    baselines: dict[str, float]
    trials: list[dict[str, Any]]
    report: str
    run_id: str
    flow_run_id: str


class MethodResult(TypedDict):
    error: float  # a fraction, or the RMSE in the target's units
    interval: list[float]
    difference: float  # this error less the pretrained network's
    difference_interval: list[float]
    balanced_accuracy: NotRequired[float]


class CompareResult(TypedDict):
    verdict: Literal["helps", "hurts", "inconclusive"]
    best: str
    summary: list[str]
    report: str
    metric: Literal["error", "rmse"]
    methods: dict[str, MethodResult]
    repeats: int
    labels: int
    scored_rows: int
    cross_validated: bool
    notes: list[str]
    layers: list[dict[str, Any]]
    run_id: str
    flow_run_id: str


class Evaluation(TypedDict):
    model: str
    rows: int
    labelled: int
    trained_on: int  # of the labelled rows; `metrics` leaves their labels out
    metrics: dict[str, Any]
    metrics_with_trained_rows: NotRequired[dict[str, float]]
    drift: list[dict[str, Any]]
    notes: list[str]


class Port(TypedDict):
    name: str
    type: str  # as ONNX names it: float, double, string, int64 or bool
    shape: list[str | int]  # the first is "rows"


class Export(TypedDict):
    model: str
    output: str
    bytes: int
    inputs: list[Port]
    outputs: list[Port]
    classes: list[Any]  # in the order of the columns of `probabilities`
    notes: list[str]  # what the graph leaves to its caller


class VersionInfo(TypedDict):
    model: str
    name: str
    version: int
    aliases: list[str]
    created: str
    run_id: str
    metrics: dict[str, float]
    promotion: Promotion | None
    drift: list[dict[str, Any]]
    lineage: dict[str, str]


class ChampionChange(TypedDict):
    model: str  # the champion now
    previous: str | None
