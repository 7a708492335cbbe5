"""Where the published procedure and the default one differ, before either runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Protocol:
    """One way to run `select`."""

    module: str  # imported on demand, since loading a cohort also consults the protocol
    model: str  # unless the user names one
    has_own_metric: bool  # which decides the verdict unless the user names one
    can_harmonise: bool
    idle_options: Mapping[str, str]  # each with the reason

    @property
    def run(self) -> Callable[..., Any]:
        study: Callable[..., Any] = resolve_name(f"cohortlens.selection.{self.module}:run")
        return study


PROTOCOLS = {
    "default": Protocol(
        module="default", model="blend", has_own_metric=True, can_harmonise=True, idle_options={}
    ),
    "paper": Protocol(
        module="paper",
        model="forest",
        has_own_metric=False,
        can_harmonise=False,
        idle_options={
            "site": "--protocol paper does not validate on sites left out",
            "threshold": "--protocol paper predicts the class that the model itself favours",
        },
    ),
}
