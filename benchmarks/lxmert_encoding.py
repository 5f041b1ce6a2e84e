"""Full-size LXMERT encoding, beside the stock model in float32 with questions padded to 20 tokens."""

from pathlib import Path

import numpy as np
import torch
from timing import rates
from workloads import QUESTIONS_PER_IMAGE, random_regions

from nmn_core.base.hardware import Hardware
from nmn_core.features.pretrained import Pretrained
from nmn_plugins.features.bert.transformer import load_frozen
from nmn_plugins.features.lxmert.encoder import Lxmert
from nmn_plugins.features.lxmert.pretraining import stack_regions
from nmn_schemas import normal_question

PADDED = 20


@torch.no_grad()
def measure(folder: Path, records: list[dict], device: str, rounds: int) -> dict:
    exact = Hardware(device, "float32")
    count, stock_count = (288, 48) if exact.device.type == "cpu" else (1020, 512)
    stock, tokenizer = Pretrained(folder).load("LxmertModel", exact), load_frozen(folder, "LxmertModel", exact)[1]
    texts = [normal_question(each["question"]) for each in records[: 2 * count]]
    texts = [text for text in texts if len(tokenizer(text).input_ids) <= PADDED][:count]
    random = np.random.default_rng(0)
    images = [
        each
        for _ in range(count // QUESTIONS_PER_IMAGE)
        for each in [random_regions(random, 2048)] * QUESTIONS_PER_IMAGE
    ]
    outputs = {}

    def stock_case() -> int:
        words = tokenizer(texts[:stock_count], padding="max_length", max_length=PADDED, return_tensors="pt").to(
            exact.device
        )
        features, boxes, _ = (each.to(exact.device) for each in stack_regions(images[:stock_count]))
        outputs["stock"] = stock(**words, visual_feats=features, visual_pos=boxes).vision_output.flatten(0, 1)
        return stock_count

    def our_case(hardware: Hardware):
        encoder = Lxmert(folder, None, hardware)

        def case() -> int:
            outputs[hardware.precision] = encoder.embed(texts, images).regions
            return count

        return case

    cases = {
        "stock LXMERT, float32": stock_case,
        "LXMERT, float32": our_case(exact),
        "LXMERT, default": our_case(Hardware(device)),
    }
    speed = rates(cases, rounds)
    return {
        "questions_per_second": speed,
        "lxmert_default": speed["LXMERT, default"] / speed["stock LXMERT, float32"],
        "lxmert_equal_precision": speed["LXMERT, float32"] / speed["stock LXMERT, float32"],
        "lxmert_largest_difference": (outputs["float32"][: len(outputs["stock"])] - outputs["stock"])
        .abs()
        .max()
        .item(),
    }
