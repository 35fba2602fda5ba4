"""How an encoder is to be run, by the files that sentence-transformers writes beside it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from dpfm._support.files import reporting_damage
from dpfm._tools.read.encoders.finding import EncoderFiles

BY_NETWORK = "network"  # the pooling of one that gives a vector for the whole text itself
# The poolings by their flags, in the order in which several are put side by side
_POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_USUAL_TOKENS = 256
_NO_LIMIT = 1 << 20  # a larger number of tokens stands for none


class EncoderRules(NamedTuple):
    """All that decides a text's vector. A model saves it, and embeds new texts by it."""

    digest: str | None  # of the encoder's files; None in a model that did not record it
    revision: str | None
    poolings: list[str]
    n_tokens: int  # of a window, with the prefix and the special tokens
    most_windows: int = 8  # of one text, evenly spread
    prefix: str = ""
    pools_prefix: bool = True
    lowercase: bool = False


def _settings(path: Path) -> Any:
    """What a JSON file holds, or nothing if there is no such file."""
    if not path.is_file():
        return {}
    with reporting_damage(path):
        return json.loads(path.read_bytes())


def stated_rules(files: EncoderFiles, digest: str, pools_itself: bool) -> EncoderRules:
    """The rules in an encoder's files. ``pools_itself`` is whether its network does."""
    transformer = _settings(files.folder / "sentence_bert_config.json")
    prompting = _settings(files.folder / "config_sentence_transformers.json")
    pooling = {} if pools_itself else _pooling_settings(files)
    return EncoderRules(
        digest=digest,
        revision=files.revision,
        poolings=[BY_NETWORK] if pools_itself else _poolings(files, pooling),
        n_tokens=transformer.get("max_seq_length") or _least_limit(files),
        prefix=(prompting.get("prompts") or {}).get(prompting.get("default_prompt_name")) or "",
        pools_prefix=pooling.get("include_prompt", True),
        lowercase=transformer.get("do_lower_case", False),
    )


def _least_limit(files: EncoderFiles) -> int:
    """The fewest tokens that the tokenizer or the network allows."""
    limits = [
        _settings(files.folder / "tokenizer_config.json").get("model_max_length"),
        _settings(files.folder / "config.json").get("max_position_embeddings"),
        (_settings(files.tokenizer).get("truncation") or {}).get("max_length"),
    ]
    stated = [int(limit) for limit in limits if limit and 0 < limit < _NO_LIMIT]
    return min(stated, default=_USUAL_TOKENS)


def _pooling_settings(files: EncoderFiles) -> dict[str, Any]:
    """The settings of the pooling module. A further module that changes directions is refused."""
    path = files.folder / "1_Pooling/config.json"
    for module in _settings(files.folder / "modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            files.require([f"{module['path']}/config.json"])
            path = files.folder / module["path"] / "config.json"
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(
                f"The embedding model {files.name} has a {kind} module that its ONNX file lacks. "
                "Export it with a sentence_embedding output, or give the vectors themselves."
            )
    return dict(_settings(path))


def _poolings(files: EncoderFiles, settings: dict[str, Any]) -> list[str]:
    """The ways in which tokens' states become one vector. The mean, unless others are stated."""
    stated = settings.get("pooling_mode") or []
    if isinstance(stated, str):
        stated = [stated]
    flags = [name for flag, name in _POOLINGS.items() if settings.get(f"pooling_mode_{flag}")]
    poolings = list(stated) or flags or ["mean"]
    for pooling in poolings:
        if pooling not in _POOLINGS.values():
            raise ValueError(
                f"The embedding model {files.name} has an unknown pooling, {pooling!r}."
            )
    return poolings
