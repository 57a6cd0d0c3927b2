"""Reconciling a job's options with those that an existing output was scored with."""

from collections.abc import Container
from copy import replace

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.writers.manifest import OVERWRITE_ADVICE, OnModelChange, ScoringConfig


def reconcile_config(
    requested: ScoringConfig,
    stored: ScoringConfig,
    engines: Container[str],
    on_model_change: OnModelChange | None,
    output_name: str,
) -> ScoringConfig:
    """Return `requested`, with the stored engine if that is among `engines`.

    Raises:
        InputError: An option differs, or the model differs and `on_model_change` is None.
    """
    has_same_model = requested.model == stored.model
    if has_same_model and stored.engine in engines:
        requested = replace(requested, engine=stored.engine)
    for name, stored_value in stored:
        value = getattr(requested, name)
        if value != stored_value and (has_same_model or name not in ("model", "engine")):
            template = "{} was scored with another {} ({!r}, now {!r}). {}"
            values = output_name, Parameter(name), stored_value, value, OVERWRITE_ADVICE
            raise InputError(Message(template, *values))
    if not has_same_model and not on_model_change:
        template = (
            "{} was scored with the model {}, and this is {}. {} scores only new and changed rows "
            "with it. {} also scores again the rows that are still in the input. The output "
            "remembers the choice. {}"
        )
        choices = Parameter("on_model_change", "keep"), Parameter("on_model_change", "rescore")
        model_ids = stored.model, requested.model
        raise InputError(Message(template, output_name, *model_ids, *choices, OVERWRITE_ADVICE))
    return requested
