"""Hold a scripted plan to the check and the known faults, as the builder holds its own."""

from typing import Any

from ...model.abi.enums import CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION as JSON
from ...runtime.devices.properties import DeviceProperties
from .launch import plan_over
from .lineage import graph_of, lineage, target_of, values_of


def _gpu_of(plan: Any) -> Any:
    held = (x for each in lineage(plan) for items in values_of(each).values() for x in items)
    return next((x for x in held if isinstance(x, DeviceProperties)), None) or target_of(plan)


def vet_scripted(plan: Any) -> None:
    """Raise if a Descriptor that cuDNN has just finalized is a plan that is wrong."""
    from ...model.files.cudnn_json import graph_of_plan
    from ..execution.vetting import Vetting

    built, graph = plan_over(plan._native, [], {}), graph_of(plan)
    text = plan._values[JSON][0] if graph is None and JSON in plan._values else None
    if plain := graph_of_plan(text) if text else graph and graph._plain:
        vetting = Vetting(plain, built._config, _gpu_of(plan))
        vetting.refuse(vetting.once_built(built))
        vetting.warn_of_doubt()
