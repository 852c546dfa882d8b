"""Kubernetes finalizers that are written in Lua. See Engine, and for kopf the module finlua.kopf."""

from ._database import Table
from ._engine import Engine
from ._functions import Call, current_call
from ._native import Error
from ._results import KeyResult, Pause, Result

__all__ = ["Call", "Engine", "Error", "KeyResult", "Pause", "Result", "Table", "current_call"]
