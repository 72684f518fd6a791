"""The numbers that define a Whisper model, and the tensors that they imply."""

from dataclasses import dataclass

Shape = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Dims:
    """The reference implementation's ten dimensions, and the widths of the two feed-forward layers."""

    n_mels: int
    n_audio_ctx: int
    n_audio_state: int
    n_audio_head: int
    n_audio_layer: int
    n_audio_mlp: int
    n_vocab: int
    n_text_ctx: int
    n_text_state: int
    n_text_head: int
    n_text_layer: int
    n_text_mlp: int

    @property
    def upper_layers(self) -> range:
        """The decoder layers in which alignment heads are looked for."""
        return range(self.n_text_layer // 2, self.n_text_layer)


def tensor_shapes(dims: Dims) -> dict[str, Shape]:
    """Return the canonical tensor table: openai-whisper's names, with matrices as (outputs, inputs)."""
    audio, text = dims.n_audio_state, dims.n_text_state
    shapes: dict[str, Shape] = {
        "encoder.positional_embedding": (dims.n_audio_ctx, audio),
        "decoder.positional_embedding": (dims.n_text_ctx, text),
        "decoder.token_embedding.weight": (dims.n_vocab, text),
    }

    def add(name: str, *shape: int) -> None:
        shapes[f"{name}.weight"] = shape
        if not name.endswith(".key"):
            shapes[f"{name}.bias"] = shape[:1]

    def add_attention(name: str, width: int, source_width: int) -> None:
        add(f"{name}_ln", width)
        add(f"{name}.query", width, width)
        add(f"{name}.key", width, source_width)
        add(f"{name}.value", width, source_width)
        add(f"{name}.out", width, width)

    def add_block(name: str, width: int, mlp_width: int) -> None:
        add_attention(f"{name}.attn", width, width)
        add(f"{name}.mlp_ln", width)
        add(f"{name}.mlp.0", mlp_width, width)
        add(f"{name}.mlp.2", width, mlp_width)

    add("encoder.conv1", audio, dims.n_mels, 3)
    add("encoder.conv2", audio, audio, 3)
    for layer in range(dims.n_audio_layer):
        add_block(f"encoder.blocks.{layer}", audio, dims.n_audio_mlp)
    add("encoder.ln_post", audio)
    for layer in range(dims.n_text_layer):
        add_block(f"decoder.blocks.{layer}", text, dims.n_text_mlp)
        add_attention(f"decoder.blocks.{layer}.cross_attn", text, audio)
    add("decoder.ln", text)
    return shapes
