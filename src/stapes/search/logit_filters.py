"""Which tokens may come next. These are the logit filters of openai-whisper's decoding.py."""

from collections.abc import Sequence

import numpy as np

from stapes.checkpoints import GenerationSettings
from stapes.errors import OptionError
from stapes.model.tokenizer import Tokenizer
from stapes.options import Options

TokenRange = tuple[int, int]
_NOTHING = (0, 0)


class LogitFilters:
    """The tokens allowed at any step are one range of text and one of timestamps, less a fixed list."""

    def __init__(self, tokenizer: Tokenizer, settings: GenerationSettings, options: Options) -> None:
        self.eot, self.timestamp_begin = tokenizer.eot, tokenizer.timestamp_begin
        self._n_vocab = tokenizer.n_vocab
        self._timestamps = options.timestamps
        self._first_times_end = min(
            self.timestamp_begin + settings.max_initial_timestamp_index + 1, self._n_vocab
        )

        banned = set(options.suppress_tokens)
        if -1 in banned:
            banned = banned - {-1} | set(settings.suppress_tokens)
        if banned and max(banned) >= self._n_vocab:
            raise OptionError(
                f"suppress_tokens has {max(banned)}, and this model's last token is {self._n_vocab - 1}"
            )
        self.banned = np.array(sorted(banned), np.intp)
        self.banned_first = np.array(sorted(banned | set(settings.begin_suppress_tokens)), np.intp)

    def allowed(self, tokens: Sequence[int], last_time: int) -> tuple[TokenRange, TokenRange]:
        """Return the ranges that may follow `tokens`, whose latest timestamp is `last_time`. EOT is text."""
        text = (0, self.eot + 1)
        if not self._timestamps:
            return text, _NOTHING
        if not tokens:
            return _NOTHING, (self.timestamp_begin, self._first_times_end)
        if tokens[-1] < self.timestamp_begin:  # a phrase has some length
            return text, (last_time + 1, self._n_vocab)
        if len(tokens) == 1 or tokens[-2] >= self.timestamp_begin:  # a phrase has just begun
            return text, _NOTHING
        return (self.eot, self.eot + 1), (last_time, self._n_vocab)
