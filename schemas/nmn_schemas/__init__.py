"""Declarations, programs, examples and scenes. Nothing here imports torch."""

from nmn_schemas.config import RunConfig
from nmn_schemas.declarations import (
    BodySpec,
    DatasetSpec,
    FeatureSpec,
    MatcherSpec,
    ModelSpec,
    ModuleSpec,
    OperationSpec,
    ParserSpec,
    Settings,
    Slot,
    ValueTypeSpec,
)
from nmn_schemas.errors import NmnError
from nmn_schemas.example import Example
from nmn_schemas.program import Program, ProgramBuilder, Step
from nmn_schemas.program_text import format_program, parse_program
from nmn_schemas.scene import Objects, Ontology, Scene, SceneObject
from nmn_schemas.scene_graph import GraphObject, SceneGraph

__all__ = [
    "BodySpec",
    "DatasetSpec",
    "Example",
    "FeatureSpec",
    "GraphObject",
    "MatcherSpec",
    "ModelSpec",
    "ModuleSpec",
    "NmnError",
    "Objects",
    "Ontology",
    "OperationSpec",
    "ParserSpec",
    "Program",
    "ProgramBuilder",
    "RunConfig",
    "Scene",
    "SceneGraph",
    "SceneObject",
    "Settings",
    "Slot",
    "Step",
    "ValueTypeSpec",
    "format_program",
    "parse_program",
]
