"""The name of each subcommand, and its line in the help. Its module is in `commands/`."""

COMMANDS = {
    "transcribe": "write down what is said in recordings (the default)",
    "align": "time a script that you already have",
    "listen": "caption the microphone as it is spoken",
    "dictate": "speak, and have the text typed or copied; for a hotkey",
    "serve": "answer OpenAI's audio API, with a web page and Home Assistant",
    "record": "record sentences in your own voice, for finetune",
    "finetune": "tune a model on your own recordings",
    "eval": "measure a model's error rate on your recordings",
    "convert": "write a model in another format or type",
    "inspect": "describe a model, a recording's audio tracks, or a folder's hours",
    "models": "list, download and remove models",
    "doctor": "test this machine's CPU, GPUs and engines, and recommend one",
    "bench": "measure how fast this machine transcribes",
    "completion": "print the script that lets a shell complete these commands",
}
DEFAULT_COMMAND = "transcribe"
