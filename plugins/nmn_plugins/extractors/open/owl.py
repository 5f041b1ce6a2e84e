"""OWL-ViT (Minderer et al., 2022), which proposes a box for each patch and can score any word against it."""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from nmn_plugins.extractors.open.towers import Towers

PROMPTS = ("{}", "a photo of a {}")
GREY = (128, 128, 128)


class Proposals(NamedTuple):
    """A word's logit for box i is `vectors[i] @ word + offsets[i]`."""

    corners: np.ndarray  # (boxes, 4) as fractions of the picture
    vectors: Tensor  # (boxes, size)
    offsets: Tensor  # (boxes, 1)


class Owl(Towers):
    role = "detector"
    architectures = {"owlvit": "OwlViTForObjectDetection", "owlv2": "Owlv2ForObjectDetection"}

    @torch.no_grad()
    def words(self, words: list[str]) -> Tensor:
        towers = getattr(self.model, self.model_type)
        texts = [prompt.format(word) for word in words for prompt in PROMPTS]
        longest = towers.config.text_config.max_position_embeddings
        tokens = self.tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")
        vectors = towers.text_projection(towers.text_model(**tokens.to(self.hardware.device)).pooler_output)
        return functional.normalize(vectors.float().cpu(), dim=1).unflatten(0, (len(words), -1)).mean(dim=1)

    @torch.no_grad()
    def propose(self, picture: Image.Image) -> Proposals:
        model = self.model
        side = model.config.vision_config.image_size
        # It was trained on padded pictures, and finds less in stretched ones.
        square = Image.new("RGB", (side, side), GREY)
        square.paste(picture.resize([max(1, round(side * each / max(picture.size))) for each in picture.size]))
        grid = model.image_embedder(self.pixels(square, side, side)[None])[0]
        patches = grid[0].flatten(0, 1)
        # In bfloat16, adding the patch's own place would move a box by several pixels.
        places = model.compute_box_bias(*grid.shape[1:3])
        centres, sides = (model.box_head(patches).float().cpu() + places).sigmoid().chunk(2, dim=1)
        corners = torch.cat([centres - sides / 2, centres + sides / 2], dim=1).numpy()
        corners = corners * np.tile(max(picture.size) / np.array(picture.size), 2)
        head = model.class_head
        directions = functional.normalize(head.dense0(patches).float(), dim=1)
        scales = functional.elu(head.logit_scale(patches).float()) + 1
        offsets = scales * head.logit_shift(patches).float()
        return Proposals(corners.clip(0, 1), (scales * directions).cpu(), offsets.cpu())
