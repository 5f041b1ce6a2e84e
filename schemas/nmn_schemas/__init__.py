"""Declarations, programs, examples and scenes. Nothing here imports torch."""

from nmn_schemas.ablation import AblationSpec
from nmn_schemas.config import LOCAL, LocalSettings, RunConfig, Share
from nmn_schemas.declarations import (
    DOMAINS,
    BodySpec,
    CallbackSpec,
    CommandSpec,
    DatasetSpec,
    Domain,
    ExtractorSpec,
    FeatureSpec,
    ForcingSpec,
    LossSpec,
    MatcherSpec,
    ModelSpec,
    ModuleSpec,
    OperationSpec,
    ParserSpec,
    RegionFormatSpec,
    RunSpec,
    Settings,
    Slot,
    ValueTypeSpec,
    absolute_if_here,
)
from nmn_schemas.errors import NmnError, cause_of, suggest
from nmn_schemas.example import Example, QuestionRecord
from nmn_schemas.limits import MAX_ARGUMENT_CHARACTERS, MAX_PROGRAM_CHARACTERS, MAX_REGIONS, MAX_STEPS
from nmn_schemas.program import Program, ProgramBuilder, Step
from nmn_schemas.program_text import format_program, parse_program
from nmn_schemas.run_record import Vocabulary
from nmn_schemas.scene import DIRECTIONS, Objects, Ontology, Scene, SceneObject
from nmn_schemas.scene_graph import GraphObject, SceneGraph
from nmn_schemas.vqa_scoring import vqa_accuracy
from nmn_schemas.words import has_words, normal_answer, normal_id, normal_question, normal_word, question_tokens, tokens

__all__ = [
    "DIRECTIONS",
    "DOMAINS",
    "LOCAL",
    "MAX_ARGUMENT_CHARACTERS",
    "MAX_PROGRAM_CHARACTERS",
    "MAX_REGIONS",
    "MAX_STEPS",
    "AblationSpec",
    "BodySpec",
    "CallbackSpec",
    "CommandSpec",
    "DatasetSpec",
    "Domain",
    "Example",
    "ExtractorSpec",
    "FeatureSpec",
    "ForcingSpec",
    "GraphObject",
    "LocalSettings",
    "LossSpec",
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
    "QuestionRecord",
    "RegionFormatSpec",
    "RunConfig",
    "RunSpec",
    "Scene",
    "SceneGraph",
    "SceneObject",
    "Settings",
    "Share",
    "Slot",
    "Step",
    "ValueTypeSpec",
    "Vocabulary",
    "absolute_if_here",
    "cause_of",
    "format_program",
    "has_words",
    "normal_answer",
    "normal_id",
    "normal_question",
    "normal_word",
    "parse_program",
    "question_tokens",
    "suggest",
    "tokens",
    "vqa_accuracy",
]
