"""`Plugin`, the base class through which the service knows a model family."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image
from torchvision.transforms.v2 import functional as vision
from transformers.image_utils import pil_torch_interpolation_mapping

from processing.errors import RequestError
from processing.loader import call_options, load_processor
from processing.picture import Size
from processing.video import Clip, FrameRule

from .boxes import BoxFormat
from .decoder_spec import DecoderNames, DecoderSpec
from .markup import Markers, ToolFormat
from .profiles import choose_profile
from .transcription import Transcription

Ids = NDArray[np.int64]


@dataclass(frozen=True)
class Layout:
    """The size and the tokens that a picture or a clip will have, known from its header alone."""

    size: Size  # what the model scales it to
    tokens: int  # the rows of features that the vision encoder gives
    text: str  # what its placeholder expands to
    patches: int  # the rows that go through the vision encoder
    span: int  # how many of those attend to each other
    grid: tuple[int, int, int] = (1, 1, 1)  # frames, rows and columns, of tokens or of tiles
    seconds_a_step: float = 0.0  # between a clip's pairs of frames; zero for a picture
    kept: tuple[int, ...] | None = None  # the grid's cells that `skip_blank` left, in raster order


class Chunk(NamedTuple):
    """Consecutive tokens of one sequence, as the input of transformers' decoder."""

    ids: torch.Tensor  # [1, tokens]
    positions: torch.Tensor
    visual: torch.Tensor  # [1, tokens]: which tokens take a row of `features`
    features: torch.Tensor | None  # [level, visual tokens, width]


class BlockNames(NamedTuple):
    """The module names in a vision block: norm, attention, norm, linear, tanh GELU, linear."""

    attention_norm: str
    attention: str
    qkv: tuple[str, ...]
    output: str
    mlp_norm: str
    up: str
    down: str


SIGLIP_BLOCK = BlockNames(
    "layer_norm1",
    "self_attn",
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "self_attn.out_proj",
    "layer_norm2",
    "mlp.fc1",
    "mlp.fc2",
)


@dataclass(frozen=True)
class Source:
    """A model's folder, and the settings that its plugin is made with."""

    folder: Path
    trust_remote_code: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    adapter: Path | None = None
    name: str = ""  # the model's, if it is not the folder's
    profile: str | None = None  # VLSCORE_CONVERT_PROFILE


class Plugin(ABC):
    """A model family. A plugin never changes once it is made, so every thread may use it."""

    family: ClassVar[str]
    architecture: ClassVar[str]  # as `config.json` names it

    # The model, as data. Paths are of transformers' modules.
    decoder: ClassVar[str] = "model.language_model"
    decoder_names: ClassVar[DecoderNames] = DecoderNames()
    dense: ClassVar[bool] = False  # a Llama-style decoder, which the engine may fuse
    tower: ClassVar[str]  # the vision encoder
    tower_blocks: ClassVar[str]  # within it
    block_names: ClassVar[BlockNames | None] = None  # if the engine may fuse those blocks
    keeps_hidden_states: ClassVar[bool] = False  # if so, no block may overwrite its input
    keep_float: ClassVar[tuple[str, ...]] = ()  # patterns of layers that stay float32
    renames: ClassVar[tuple[tuple[str, str], ...]] = ()  # from stored tensor names to the model's
    unused: ClassVar[tuple[str, ...]] = ()  # patterns of stored tensors that no answer needs

    skips_blank: ClassVar[bool] = False  # whether it has `without_blank`

    # How it writes.
    image_placeholder: ClassVar[str]  # what the chat template leaves for a picture
    video_placeholder: ClassVar[str | None] = None
    frame_rule = FrameRule(multiple=2, fewest=4)  # how a clip is sampled for it
    feature_tokens: ClassVar[tuple[str, ...]]  # those that take the encoder's features
    end_of_turn: ClassVar[tuple[str, ...]] = ()
    thinking: ClassVar[Markers | None] = None
    tools: ClassVar[ToolFormat] = ToolFormat()
    boxes: ClassVar[BoxFormat | None] = None
    transcription: Transcription = Transcription()  # for `convert`, unless a profile replaces it
    writes_special_tokens: ClassVar[bool] = False  # as markup, without which its text is wrong

    def __init__(self, source: Source) -> None:
        self.config = self.load_config(source)
        self.profile: str | None = None
        name = source.name or source.folder.name
        if profile := choose_profile(source.profile, name, source.folder):
            self.profile, self.transcription = profile.name, profile.transcription
        self.tokenizer, image_processor, self.chat_template = self.load_parts(source)
        if source.adapter and (tuned := source.adapter / "chat_template.jinja").is_file():
            self.chat_template = tuned.read_text("utf-8")  # the one that it was trained with
        # A private copy with the call-time options built in, so that the size rules see them too.
        own = call_options(
            image_processor, {**source.options, **source.options.get("images_kwargs", {})}
        )
        self.image_processor = type(image_processor).from_dict(image_processor.to_dict() | own)

    @classmethod
    def serves(cls, folder: Path) -> bool:
        """Whether a checkpoint of its architecture is of this family, where two share one."""
        return True

    def load_config(self, source: Source) -> Any:
        return getattr(transformers, self.architecture).config_class.from_pretrained(source.folder)

    def load_parts(self, source: Source) -> tuple[Any, Any, str | None]:
        """The tokenizer, the image processor and the chat template."""
        processor = load_processor(
            str(source.folder), trust_remote_code=source.trust_remote_code, **source.options
        )
        template = processor.chat_template or processor.tokenizer.chat_template
        if isinstance(template, dict):
            template = template.get("default")
        return processor.tokenizer, processor.image_processor, template

    def build_model(self) -> Any:
        """Transformers' modules, whose weights the engine fills in."""
        return getattr(transformers, self.architecture)(self.config)

    def describe_decoder(self, model: Any) -> DecoderSpec:
        """The engine picks the decoder's runner by this, and derives its costs from it."""
        return DecoderSpec.of(model, self.decoder, self.decoder_names, self.dense)

    @abstractmethod
    def fit(self, size: Size, budget: int, alone: bool) -> Layout:
        """A picture's layout within `budget` tokens, or the family's smallest if that is more.

        `alone` says that it is the request's only picture.
        """

    def fit_clip(self, clip: Clip, budget: int) -> Layout:
        """A clip whose frames share `budget` tokens. Only for a family with a video placeholder."""
        raise self.no_video()

    def without_blank(self, image: Image.Image, layout: Layout) -> tuple[Image.Image, Layout]:
        """The picture at its layout's size, and that layout less its blank and repeated cells."""
        raise NotImplementedError

    def no_video(self) -> RequestError:
        message = f"The service takes no video for {self.family}. Send some frames as `images`."
        return RequestError("unsupported", message, "video")

    @abstractmethod
    def encode(self, model: Any, frames: Sequence[Image.Image], layout: Layout) -> torch.Tensor:
        """Run the vision encoder, giving [level, token, width].

        Level 0 stands in for the tokens' embeddings, and level n is added after the nth layer.
        """

    def resized(self, image: Image.Image, size: Size, processor: Any = None) -> torch.Tensor:
        """Pixels at a size of our choosing, scaled exactly as the (image) processor would."""
        pixels = vision.pil_to_tensor(image)
        resample = pil_torch_interpolation_mapping[(processor or self.image_processor).resample]
        scaled: torch.Tensor = vision.resize(pixels, [size.height, size.width], resample)
        return scaled

    def process(self, images: Any, **options: Any) -> Any:
        """The image processor's tensors, from pictures or from pixels that have channels first."""
        return self.image_processor(
            images, input_data_format="channels_first", return_tensors="pt", **options
        )

    def positions(self, ids: Ids, layouts: Sequence[Layout], slots: Sequence[Ids]) -> Ids:
        """The position ids, as [axis, token]. `slots` has each layout's feature tokens' indexes."""
        return np.arange(len(ids))[None]

    def template_options(self, thinking: bool | None) -> dict[str, Any]:
        return {} if thinking is None else {"enable_thinking": thinking}

    @property
    def reads_pictures_whole(self) -> bool:
        """Whether a picture's tokens attend to later ones, so that no chunk may end among them."""
        return False

    def run_decoder(self, model: Any, chunk: Chunk, cache: Any) -> torch.Tensor:
        """Transformers' decoder on one chunk, giving its final hidden states."""
        decoder = model.get_submodule(self.decoder)
        embeddings, extras = decoder.get_submodule(self.decoder_names.embedding)(chunk.ids), {}
        if chunk.features is not None:
            embeddings[chunk.visual] = chunk.features[0]
            extras = self.layer_additions(chunk)
        hidden: torch.Tensor = decoder(
            inputs_embeds=embeddings,
            position_ids=chunk.positions,
            cache=cache,
            use_cache=True,
            **extras,
        ).last_hidden_state
        return hidden

    def layer_additions(self, chunk: Chunk) -> dict[str, Any]:
        """The arguments that hand transformers' decoder the levels after the first."""
        return {}

    def finish_logits(self, logits: torch.Tensor) -> torch.Tensor:
        return logits

    def dummy_input(self) -> Image.Image:
        """A picture for warm-up."""
        return Image.radial_gradient("L").resize((320, 320)).convert("RGB")
