"""What to say to those who bring the options of whisperX, faster-whisper or openai-whisper.

A name in backticks is one of our options, which the command prints as its flag.
"""

_ANSWERS = {
    "batch_size batched": "leave it out: windows are always batched, as many as suit the device",
    "num_workers": "leave it out: all work shares one model's batches, on as many cores as `threads` says",
    "compute_type": "use `precision` int8, f16, bf16 or f32",
    "fp16": "use `precision` f16 on a GPU, or f32",
    "cpu_threads": "use `threads`",
    "device_index": "put the number in `device`, as in cuda:1",
    "model_dir download_root": "use `cache_dir`",
    "model_directory": "give the folder as `model`",
    "model_cache_only local_files_only": "use `offline`",
    "hf_token use_auth_token": "set the environment variable HF_TOKEN",
    "initial_prompt": "use `prompt`",
    "carry_initial_prompt": "leave it out: every window sees `prompt`",
    "hotwords": "list the terms in `glossary`",
    "vad_filter": "speech is detected by default; `vad` off gives the model everything",
    "vad_method": "use `vad` energy, silero or off",
    "vad_parameters vad_onset vad_offset vad_min_speech_duration_ms vad_max_speech_duration_s "
    "vad_min_silence_duration_ms": "the detector tunes itself; for noisy recordings, try `vad` silero",
    "chunk_size chunk_length": "leave it out: windows are cut at pauses, and are 30 s at most",
    "clip_timestamps": "use `start` and `end`",
    "without_timestamps": "switch `timestamps` off",
    "log_prob_threshold": "use `logprob_threshold`",
    "temperature_increment_on_fallback": "list them in `temperature`, as in 0,0.2,0.4",
    "multilingual": "a change of language is followed by default; `language` may name several, as in en,es",
    "language_detection_threshold language_detection_segments": "detection goes on until it is sure",
    "align_model interpolate_method no_align": "there is no second model: `word_timestamps` times the words",
    "return_char_alignments": "words are timed, with `word_timestamps`, but not characters",
    "hallucination_silence_threshold": "leave it out: invented text is filtered by default",
    "repetition_penalty no_repeat_ngram_size": "leave it out: loops are found and decoded again by default",
    "max_words_per_line segment_resolution": "cues are shaped by `max_line_width` and `max_line_count`",
    "print_progress log_progress": "a terminal gets a progress bar by itself, and a program gives `progress`",
    "log_level": "use `verbose`, or in a program the logger called stapes",
    "diarize_model": "leave it out: `diarize` has its own networks",
    "speaker_name": "use `speakers`",
    "speaker_num min_speakers max_speakers": "use `num_speakers`, as in 3 or 2-5, with `diarize`",
    "live_transcribe live_volume_threshold live_input_device": "use stapes listen",
    "live_input_device_sample_rate": "use stapes listen, which takes the microphone's own rate",
    "suppress_numerals": "there is no such switch; `suppress_tokens` takes the ids of tokens never to write",
    "prefix suppress_blank max_new_tokens max_initial_timestamp prompt_reset_on_temperature print_colors "
    "prepend_punctuations append_punctuations pretty_json speaker_embeddings": "stapes has nothing like it",
}


def answer_for(name: str) -> str | None:
    """Return what to do in place of another program's option, spelled as a keyword or a flag."""
    key = name.lstrip("-").replace("-", "_")
    return next((answer for names, answer in _ANSWERS.items() if key in names.split()), None)
