"""Where a scoring job runs: on threads or on a cluster, and with GPUs or without."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from senti_ray.engines.factory import EngineName
from senti_ray.errors import InputError, Message, Parameter, UnusableGpuError
from senti_ray.execution.cluster import Cluster, Device, check_request, has_named_cluster
from senti_ray.execution.executor import Mapper, open_mapper
from senti_ray.execution.gpus import count_usable_gpus
from senti_ray.model.predictor import Predictor
from senti_ray.progress import Progress
from senti_ray.readers.shards import Shard
from senti_ray.storage.location import Location


@dataclass(frozen=True)
class Placement:
    engines: tuple[EngineName, ...]  # a new output's, then those that an existing one may keep
    device: Device  # auto: GPUs if some are available and the job is large enough
    address: str | None
    workers: int | None  # GPUs if the device is cuda, and else CPUs

    @classmethod
    def from_options(
        cls,
        model: Predictor,
        engine: EngineName | None,
        device: Device,
        address: str | None,
        workers: int | None,
    ) -> Placement:
        check_request(workers, device)
        selected_engine = engine or (model.gpu_engine if device == "cuda" else model.engine)
        if device != "auto" and (device == "cuda") != ("cuda" in selected_engine):
            raise InputError(
                Message(
                    "The engine {} does not run with {}.",
                    selected_engine,
                    Parameter("device", device),
                )
            )
        replace(model, engine=selected_engine)  # refuses one that cannot run this network
        # The two kernels give the same bits, so an output does not tell them apart.
        engines: tuple[EngineName, ...] = (
            "cpu" if selected_engine == "cuda" else selected_engine,
            selected_engine,
        )
        if not engine and device != "cpu":
            engines += ("reference-cuda",)
        if not engine and device != "cuda":
            engines += ("reference",)
        if "cuda" in selected_engine:
            device = "cuda"
        elif engine:
            device = "cpu"
        return cls(engines, device, address, workers)

    @contextmanager
    def ready(
        self, model: Predictor, shards: Sequence[Shard], output: Location | None, progress: Progress
    ) -> Iterator[tuple[Mapper, Predictor]]:
        """Yield the Mapper for `shards`, and `model` with its engine on GPUs if it gets any."""
        requires_gpus = bool(shards) and (self.device == "cuda" or "cuda" in model.engine)
        is_large_enough = (
            bool(shards) and sum(shard.size for shard in shards) >= model.gpu_min_input_bytes
        )
        prefers_gpus = requires_gpus or (self.device == "auto" and is_large_enough)
        with ExitStack() as stack:
            local_gpu_count = self._count_local_gpus(requires_gpus) if prefers_gpus else 0
            if local_gpu_count == 1:  # threads feed it, with no Ray between
                mapper = Mapper()
            else:
                cpus = None if self.device == "cuda" else self.workers
                needs_ray = requires_gpus or local_gpu_count > 1
                mapper = stack.enter_context(
                    open_mapper(shards, self.address, progress, cpus, needs_ray)
                )
            if mapper.cluster and shards:
                end_ranges = shards[0].spans[:1] + shards[-1].spans[-1:]
                inputs = [end.location for end, _ in end_ranges]
                mapper.cluster.require_shared(output, inputs)
            gpu_count = local_gpu_count
            if mapper.cluster and prefers_gpus:
                gpu_count = self._count_cluster_gpus(mapper.cluster, requires_gpus)
            if gpu_count:
                try:
                    model = stack.enter_context(_load_on_gpus(model, mapper.cluster, gpu_count))
                    progress.note(f"Scoring on {gpu_count} GPU(s), with the engine {model.engine}.")
                except UnusableGpuError as error:
                    if requires_gpus:
                        raise
                    progress.note(f"Scoring on CPUs. The GPU cannot be used: {error.reason}.")
            yield mapper, model

    def _count_local_gpus(self, is_required: bool) -> int:
        """Return this machine's GPUs, or 0 if a cluster or a number of workers is specified."""
        is_automatic = self.workers is None or (is_required and self.workers == 1)
        return count_usable_gpus() if is_automatic and not has_named_cluster(self.address) else 0

    def _count_cluster_gpus(self, cluster: Cluster, is_required: bool) -> int:
        if is_required:
            requested_count = self.workers if self.device == "cuda" else None
            gpu_count = requested_count or max(1, cluster.get_available_resources("GPU"))
            cluster.require(gpu_count, "GPU")
            return gpu_count
        available_count = cluster.get_available_resources("GPU")
        return (
            min(available_count, self.workers or available_count)
            if available_count and cluster.has_gpus()
            else 0
        )


@contextmanager
def _load_on_gpus(model: Predictor, cluster: Cluster | None, gpu_count: int) -> Iterator[Predictor]:
    model = model if "cuda" in model.engine else replace(model, engine=model.gpu_engine)
    if cluster:
        from senti_ray.execution.engine_pool import start_engine_actors  # imports Ray

        with start_engine_actors(model, gpu_count) as remote:
            yield remote
    else:
        yield replace(model, engine_override=model.build_engine())
