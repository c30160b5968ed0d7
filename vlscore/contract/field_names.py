"""What to tell a caller who sends a field that we do not have."""

import difflib
from collections.abc import Mapping

_NEAR = 0.8  # difflib's ratio: a slip of the finger, but not top_a for top_k

# The names that vLLM, qwen-vl-utils, DashScope and others use, under what does their work here.
_ELSEWHERE = {
    "Set `max_image_tokens` on the request: a token of Qwen's is 28 or 32 pixels square.": (
        "max_pixels min_pixels total_pixels resized_height resized_width mm_processor_kwargs "
        "vl_high_resolution_images max_soft_tokens"
    ),
    "Set `fps` on the request.": "fps nframes num_frames min_frames max_frames media_io_kwargs",
    "Use `response_format` in a chat, or `schema` in a scoring request.": (
        "guided_json guided_regex guided_grammar structured_outputs json_schema response_format "
        "response_schema schema"
    ),
    "Use `labels` in a scoring request, or an `enum` in `response_format`.": (
        "guided_choice candidate_labels labels"
    ),
    "Set `thinking` on the request.": "enable_thinking thinking_budget think reasoning",
    "Send a clip as one file in a `video_url` part, or each frame in an `image_url` part.": (
        "video frames video_frames"
    ),
    "Use `stop`.": "stop_token_ids stop_sequences stop_strings",
    "Use `max_tokens`.": "max_output_tokens max_length num_predict out_seq_length",
    "Use `temperature`, which is 0 for a greedy answer.": "do_sample greedy",
    "Use `top_p` or `top_k`.": "min_p typical_p top_a",
    "Use `deadline_ms`.": "timeout request_timeout",
    "Put its fields beside the others, as the `openai` client does.": "extra_body",
}
_CURES = {
    name.replace("_", ""): cure for cure, names in _ELSEWHERE.items() for name in names.split()
}


def advice(plain: str, names: Mapping[str, str]) -> str:
    """What to send in place of an unknown field. `names` are the known ones, by `plain_name`."""
    if cure := _CURES.get(plain):
        return cure
    near = difflib.get_close_matches(plain, names, 1, _NEAR)
    near += [name for name in names if len(name) > 3 and plain.startswith(name)]  # image_base64
    return f"Did you mean `{names[near[0]]}`?" if near else "Leave it out."
