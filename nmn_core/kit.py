"""Helpers that plugins share. A name is imported when first used, so that reading data does not load torch."""

from typing import TYPE_CHECKING

from nmn_core.base.exports import lazy_exports

_HOMES = {
    "base.cache": "digest growing is_cached reserve",
    "base.console": "say track",
    "base.file_kinds": "file_kind refuse_other_kind",
    "base.files": "json_entries json_items read_record text_lines write_text",
    "base.printing": "percent print_json print_table",
    "base.seeds": "text_hash",
    "data.jsonl_layout": "JsonlLayout",
    "data.pictures": "image_id",
    "data.questions": "Steps",
    "data.regions": "distinct_boxes overlaps",
    "data.synthesizer": "Synthesizer",
    "features.extraction": "extracted",
    "features.pretrained": "Pretrained quiet_transformers",
    "network.layers": "RegionContext",
    "network.products": "frozen_linear in_float32 with_frozen_linears",
    "network.region_matrix": "RegionMatrix",
    "network.stacks": "row_wise",
    "network.values": "EPSILON",
    "runs.grammar": "Choice",
    "teaching.multi_task_loss": "module_losses",
    "teaching.teacher": "Teacher",
    "training.pretraining": "fit_encoder",
}

if TYPE_CHECKING:
    from nmn_core.base.cache import digest as digest
    from nmn_core.base.cache import growing as growing
    from nmn_core.base.cache import is_cached as is_cached
    from nmn_core.base.cache import reserve as reserve
    from nmn_core.base.console import say as say
    from nmn_core.base.console import track as track
    from nmn_core.base.file_kinds import file_kind as file_kind
    from nmn_core.base.file_kinds import refuse_other_kind as refuse_other_kind
    from nmn_core.base.files import json_entries as json_entries
    from nmn_core.base.files import json_items as json_items
    from nmn_core.base.files import read_record as read_record
    from nmn_core.base.files import text_lines as text_lines
    from nmn_core.base.files import write_text as write_text
    from nmn_core.base.printing import percent as percent
    from nmn_core.base.printing import print_json as print_json
    from nmn_core.base.printing import print_table as print_table
    from nmn_core.base.seeds import text_hash as text_hash
    from nmn_core.data.jsonl_layout import JsonlLayout as JsonlLayout
    from nmn_core.data.pictures import image_id as image_id
    from nmn_core.data.questions import Steps as Steps
    from nmn_core.data.regions import distinct_boxes as distinct_boxes
    from nmn_core.data.regions import overlaps as overlaps
    from nmn_core.data.synthesizer import Synthesizer as Synthesizer
    from nmn_core.features.extraction import extracted as extracted
    from nmn_core.features.pretrained import Pretrained as Pretrained
    from nmn_core.features.pretrained import quiet_transformers as quiet_transformers
    from nmn_core.network.layers import RegionContext as RegionContext
    from nmn_core.network.products import frozen_linear as frozen_linear
    from nmn_core.network.products import in_float32 as in_float32
    from nmn_core.network.products import with_frozen_linears as with_frozen_linears
    from nmn_core.network.region_matrix import RegionMatrix as RegionMatrix
    from nmn_core.network.stacks import row_wise as row_wise
    from nmn_core.network.values import EPSILON as EPSILON
    from nmn_core.runs.grammar import Choice as Choice
    from nmn_core.teaching.multi_task_loss import module_losses as module_losses
    from nmn_core.teaching.teacher import Teacher as Teacher
    from nmn_core.training.pretraining import fit_encoder as fit_encoder
else:
    __all__, __getattr__ = lazy_exports(__name__, _HOMES)
