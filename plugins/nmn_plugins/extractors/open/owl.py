"""OWL-ViT (Minderer et al., 2022), which proposes a box for each patch and can score any word against it."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor
from torch.nn import functional

from nmn_core.kit import frozen_linear
from nmn_plugins.extractors.open.towers import Towers

PROMPTS = ("{}", "a photo of a {}")
GREY = (128, 128, 128)
START = "<|startoftext|>"
END = "<|endoftext|>"
PADDING = "!"
CLIP_PIECES = r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
_EITHER_TOWER = {"num_hidden_layers": 12, "layer_norm_eps": 1e-5, "hidden_act": "quick_gelu"}


class Proposals(NamedTuple):
    """A word's logit for box i is `vectors[i] @ word + offsets[i]`."""

    corners: Tensor  # (boxes, 4) as fractions of the picture
    vectors: Tensor  # (boxes, size)
    offsets: Tensor  # (boxes, 1)


class Sample(NamedTuple):
    """The patches of a padded picture that are encoded."""

    patches: Tensor  # (patches, values)
    places: Tensor  # (patches,) in the square, row by row
    counts: Tensor  # (patches,) how many patches each stands for


class Owl(Towers):
    role = "detector"
    model_types = ("owlvit", "owlv2")
    defaults = {
        "vision_config": _EITHER_TOWER | {"num_attention_heads": 12},
        "text_config": _EITHER_TOWER | {"num_attention_heads": 8},
    }

    @property
    def size(self) -> int:
        return len(self.weights.stored("class_head.dense0.bias"))

    @property
    def vision_name(self) -> str:
        return f"{self.model_type}.vision_model"

    def read_tokenizer(self, folder: Path) -> Tokenizer:
        saved = folder / "tokenizer.json"
        tokenizer = Tokenizer.from_file(str(saved)) if saved.exists() else _clip_tokenizer(folder)
        places = self.weights.stored(f"{self.model_type}.text_model.embeddings.position_embedding.weight")
        tokenizer.enable_truncation(len(places))
        tokenizer.enable_padding()
        return tokenizer

    def words(self, words: list[str]) -> Tensor:
        text = self.text
        name = f"{self.model_type}.text_model"
        tokens = self.tokens([prompt.format(word) for word in words for prompt in PROMPTS])
        causal = torch.ones(tokens.shape[1], tokens.shape[1], device=self.hardware.device).tril().log()
        states = text.encoder(f"{name}.encoder", text.embed_tokens(f"{name}.embeddings", tokens), causal)
        ends = states[torch.arange(len(tokens)), tokens.argmax(dim=1)]  # END has the highest id.
        projection = self.weights[f"{self.model_type}.text_projection.weight"]
        vectors = frozen_linear(text.norm(f"{name}.final_layer_norm", ends), projection, None)
        return functional.normalize(vectors.float(), dim=1).unflatten(0, (len(words), -1)).mean(dim=1)

    def propose(self, pictures: list[Image.Image], padding_stride: int) -> list[Proposals]:
        """Only every `padding_stride`th patch of the padding is encoded, and it counts for those that are left out."""
        samples = [self._sample(picture, padding_stride) for picture in pictures]
        return [
            Proposals(self._corners(states, sample.places, picture), *self._descriptions(states))
            for states, sample, picture in zip(self._encode(samples), samples, pictures, strict=True)
        ]

    def _sample(self, picture: Image.Image, padding_stride: int) -> Sample:
        # It was trained on padded pictures, and finds less in stretched ones, or with no padding at all.
        size = [max(1, round(self.side * each / max(picture.size))) for each in picture.size]
        square = Image.new("RGB", (self.side, self.side), GREY)
        square.paste(picture.resize(size))
        starts = torch.arange(0, self.side, self.patch_side)
        is_padding = ((starts[:, None] >= size[1]) | (starts >= size[0])).flatten()
        padding = is_padding.nonzero()[:, 0]
        kept = padding[padding_stride // 2 :: padding_stride]
        places = torch.cat([(~is_padding).nonzero()[:, 0], kept])
        counts = torch.where(is_padding[places], len(padding) / max(1, len(kept)), 1.0)
        places = places.to(self.hardware.device)
        return Sample(self.patches(square).flatten(0, 1)[places], places, counts.to(self.hardware.device))

    def _encode(self, samples: list[Sample]) -> list[Tensor]:
        """Each picture's (patches, size) states, into which its class token is multiplied."""
        vision = self.vision
        name = self.vision_name
        sequences = [vision.norm(f"{name}.pre_layernorm", self._embed(sample)) for sample in samples]
        counts = [functional.pad(sample.counts, (1, 0), value=1) for sample in samples]
        encoded = vision.encode_each(f"{name}.encoder", sequences, counts)
        normed = (vision.norm(f"{name}.post_layernorm", states) for states in encoded)
        return [vision.norm("layer_norm", states[1:] * states[:1]) for states in normed]

    def _embed(self, sample: Sample) -> Tensor:
        """The class token, and then the patches."""
        class_token = self.weights[f"{self.vision_name}.embeddings.class_embedding"] + self.position_embedding[:1]
        patches = frozen_linear(sample.patches, self.patch_embedding.flatten(1), None)
        return torch.cat([class_token, patches + self.position_embedding[1 + sample.places]])

    def _corners(self, states: Tensor, places: Tensor, picture: Image.Image) -> Tensor:
        for layer in ("dense0", "dense1"):
            states = functional.gelu(self.vision.linear(f"box_head.{layer}", states))
        # In bfloat16, adding the patch's own box would move a box by several pixels.
        shifts = self.vision.linear("box_head.dense2", states).float()
        centres, sides = (shifts + self._own_boxes[places]).sigmoid().chunk(2, dim=1)
        corners = torch.cat([centres - sides / 2, centres + sides / 2], dim=1)
        return (corners * max(picture.size) / corners.new_tensor(picture.size * 2)).clamp(0, 1)

    @cached_property
    def _own_boxes(self) -> Tensor:
        """(places, 4): the logits of the centre and the sides from which each patch's box starts."""
        ends = torch.arange(1, self.span + 1, device=self.hardware.device) / self.span
        across, down = torch.meshgrid(ends, ends, indexing="xy")
        sides = torch.full_like(across, 1 / self.span)
        boxes = torch.stack([across, down, sides, sides], dim=2).flatten(0, 1)
        return (boxes + 1e-4).log() - (1e-4 - boxes).log1p()

    def _descriptions(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors and offsets of `Proposals`."""
        directions, scales, shifts = (
            self.vision.linear(f"class_head.{layer}", states).float()
            for layer in ("dense0", "logit_scale", "logit_shift")
        )
        scales = functional.elu(scales) + 1
        return scales * functional.normalize(directions, dim=1), scales * shifts


def _clip_tokenizer(folder: Path) -> Tokenizer:
    """The published checkpoints have only CLIP's vocabulary and merges."""
    files = str(folder / "vocab.json"), str(folder / "merges.txt")
    tokenizer = Tokenizer(models.BPE.from_file(*files, end_of_word_suffix="</w>", unk_token=END))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    pieces = pre_tokenizers.Split(Regex(CLIP_PIECES), behavior="removed", invert=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pieces, pre_tokenizers.ByteLevel(add_prefix_space=False)])
    tokenizer.add_special_tokens([PADDING])
    marks = [(mark, tokenizer.token_to_id(mark)) for mark in (START, END)]
    tokenizer.post_processor = processors.TemplateProcessing(f"{START} $A {END}", special_tokens=marks)
    return tokenizer
