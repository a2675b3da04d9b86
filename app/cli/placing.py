"""The options that say where a run is worked. None of them imports torch."""

from typing import Annotated, Any, Literal

from typer import Option


def _option(help: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Where it trains", **more)


Threads = Annotated[int | None, _option("CPU threads for each process. At most 8 by default.", min=1)]
Processes = Annotated[
    int | None,
    _option("Processes that train together, each on a GPU of its own. Under Slurm: on each node.", min=1),
]
Executor = Annotated[Literal["local", "slurm"], _option("Where the jobs run.")]
Partition = Annotated[str | None, _option("Slurm: the partition.")]
Account = Annotated[str | None, _option("Slurm: the account to charge.")]
Nodes = Annotated[int | None, _option("Slurm: nodes that train each job together. Default: 1.", min=1)]
Gpus = Annotated[int | None, _option("Slurm: GPUs for each job, on each node. Default: 0.", min=0)]
Minutes = Annotated[
    int | None,
    _option(
        "Slurm: the time for each job. A job that needs more is requeued. Default: 60.",
        "--time-limit",
        min=1,
        metavar="MINUTES",
    ),
]
Memory = Annotated[int | None, _option("Slurm: the memory for each job.", "--memory", min=1, metavar="GB")]
