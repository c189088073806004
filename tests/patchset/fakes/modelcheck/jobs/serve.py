"""`vllm serve` and `vllm bench serve`. The patched server misbehaves as $FAULT says."""

import fcntl
import http.server
import json
import os
import subprocess
import sys
import time
import urllib.request
import zlib
from pathlib import Path

import vllm

options = dict(word[2:].partition("=")[::2] for word in sys.argv if word.startswith("--"))
fault = os.environ.get("FAULT") if "patchset" in vllm.__version__ else None


name = "rust" if os.environ.get("VLLM_USE_RUST_FRONTEND") else "many" if "api-server-count" in options else None
if name:
    fault = os.environ.get("FAULT_OF_BASELINE")
answered = []


def log(**event):
    if "EVENTS" in os.environ:
        server = name or ("patched" if "patchset" in vllm.__version__ else "stock")
        with Path(os.environ["EVENTS"]).open("a") as events:
            events.write(json.dumps({"server": server, "pid": os.getpid(), **event}) + "\n")


def chunks(request, media):
    """Its log-probabilities depend on the media, unless the model is blind."""
    seen = 0 if os.environ.get("BLIND") else zlib.crc32("".join(media).encode()) % 1000 / 100
    logprob = -seen - (fault == "drifts")
    step = {"token": "token_id:5", "top_logprobs": [{"token": "token_id:5", "logprob": logprob}]}
    yield {"choices": [{"delta": {"role": "assistant", "content": ""}}]}
    for _ in range(request["max_tokens"]):
        yield {"choices": [{"delta": {"content": "a"}, "logprobs": {"content": [step]}}]}
    yield {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": request["max_tokens"]}}


class Server(http.server.BaseHTTPRequestHandler):
    def reply(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        *parts, question = request["messages"][0]["content"]
        media, label = [part[part["type"]]["url"] for part in parts], question["text"].partition(":")[0]
        log(label=label, media=[zlib.crc32(each.encode()) for each in media])
        self.misbehave()
        if os.environ.get("NO_VIDEO") and media[0].startswith("data:video"):
            return self.reply(400, "At most 0 videos")
        if fault == "refuses all" or (fault == "refuses" and label.endswith("2.1")):
            return self.reply(500, "it went wrong")
        answered.append(label)
        return self.reply(
            200, "".join(f"data: {each}\n\n" for each in [*map(json.dumps, chunks(request, media)), "[DONE]"])
        )

    def metrics(self):
        seconds = {"time_to_first_token": 0.5, "request_queue_time": 0.125, "request_prefill_time": 0.25}
        for histogram, each in {**seconds, "request_decode_time": 2}.items():
            yield f'vllm:{histogram}_seconds_sum{{engine="0"}} {each * len(answered)}\n'
            yield f'vllm:{histogram}_seconds_count{{engine="0"}} {len(answered)}\n'

    def misbehave(self):
        if self.path != "/health" and fault == "dies":
            print("out of memory")
            os._exit(1)
        if self.path != "/health" and fault == "hangs":
            Path(os.environ["REACHED"]).touch()
            time.sleep(600)

    def do_GET(self):
        if self.path == "/metrics":
            self.reply(200, "".join(self.metrics()))
            return
        self.misbehave()
        refuses = self.path != "/health" if fault == "refuses all" else (fault, self.path) == ("refuses", "/3")
        self.send_response(500 if refuses else 200)
        self.send_header("Seconds", 0.1 if fault == "is fast" else 0.2)
        self.end_headers()


if sys.argv[1] == "serve":
    assert fault != "does not start", "no such kernel"
    if os.environ.get("STALLS"):
        time.sleep(30)
        sys.exit(1)
    log(arguments=sys.argv[3:])
    if os.environ.get("ROOM_FOR_ONE"):
        fcntl.flock(memory := Path(os.environ["ROOM_FOR_ONE"]).open("w"), fcntl.LOCK_EX | fcntl.LOCK_NB)  # noqa: SIM115
    engine = subprocess.Popen(["sleep", "600"])
    with Path(os.environ["PIDS"]).open("a") as pids:
        print(os.getpid(), engine.pid, file=pids)
    http.server.ThreadingHTTPServer((options["host"], int(options["port"])), Server).serve_forever()

assert not os.environ.get("FAULT_OF_CLIENT"), "no such data set"
rows = []
for number in range(int(options["num-prompts"])):
    try:
        answer = urllib.request.urlopen(f"http://{options['host']}:{options['port']}/{number}")
        rows.append((10, 3, float(answer.headers["Seconds"]), [0.01, 0.01], ""))
    except OSError as error:
        rows.append((10, 0, 0, [], str(error)))
result = dict(
    zip(("input_lens", "output_lens", "ttfts", "itls", "errors"), zip(*rows, strict=True), strict=True), duration=2
)
Path(options["result-filename"]).write_text(json.dumps(result))
