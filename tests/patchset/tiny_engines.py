"""Stand-ins for the parts of `modelcheck` that run a user's model, so that the tool's side is tested in seconds.

tests/release runs the real ones. These misbehave as $FAULT says.
"""

_CLI = """
import http.server, json, os, subprocess, sys, time, urllib.request
import vllm

options = dict(word[2:].partition("=")[::2] for word in sys.argv if word.startswith("--"))
fault = os.environ.get("FAULT") if "patchset" in vllm.__version__ else None


class Server(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/health" and fault == "dies":
            print("out of memory")
            os._exit(1)
        if self.path != "/health" and fault == "hangs":
            open(os.environ["REACHED"], "w").close()
            time.sleep(600)
        refuses = self.path != "/health" if fault == "refuses all" else (fault, self.path) == ("refuses", "/3")
        self.send_response(500 if refuses else 200)
        self.send_header("Seconds", 0.1 if fault == "is fast" else 0.2)
        self.end_headers()


if sys.argv[1] == "serve":
    assert fault != "does not start", "no such kernel"
    engine = subprocess.Popen(["sleep", "600"])
    with open(os.environ["PIDS"], "a") as pids:
        print(os.getpid(), engine.pid, file=pids)
    http.server.HTTPServer((options["host"], int(options["port"])), Server).serve_forever()

rows = []
for number in range(int(options["num-prompts"])):
    try:
        answer = urllib.request.urlopen(f"http://{options['host']}:{options['port']}/{number}")
        rows.append((10, 3, float(answer.headers["Seconds"]), [0.01, 0.01], ""))
    except OSError as error:
        rows.append((10, 0, 0, [], str(error)))
result = dict(zip(("input_lens", "output_lens", "ttfts", "itls", "errors"), zip(*rows)), duration=2)
open(options["result-filename"], "w").write(json.dumps(result))
"""

_ANSWERS = """
import json, os, sys
import vllm

job = json.load(open(sys.argv[1]))
fault = os.environ.get("FAULT") if "patchset" in vllm.__version__ else None
assert fault != "dies"


def answer(prompt):
    if fault == "drifts" and prompt["name"] == "b.png":
        return {"tokens": [2], "logprobs": [{"2": -0.6, "1": -0.9}], "text": "a dog", "prompt_tokens": [7]}
    return {"tokens": [1], "logprobs": [{"1": -0.7, "2": -0.8}], "text": "a cat", "prompt_tokens": [7]}


prompts = [prompt | {"answer": answer(prompt)} for prompt in job["prompts"]]
open(sys.argv[2], "w").write(json.dumps({"dtype": job["options"].get("dtype", "float32"), "prompts": prompts}))
"""

_MICRO = """
import json, os, sys
import vllm

is_patched = "patchset" in vllm.__version__
for line in sys.stdin:
    method, *arguments = json.loads(line)
    if method == "describe":
        cases = [{"function": name, "input": "small", "dtype": "float32"} for name in ("quick", "slow")]
        reply = {"hardware": "none", "torch": "none", "queued_seconds": None, "cases": cases}
    elif method == "prepare":
        assert not (is_patched and os.environ.get("FAULT")), "broken case"
        seconds = [0.5, 4][arguments[0]] if is_patched else 2
        costs = {"operations": 1 if is_patched else 9, "syncs": 0, "peak_bytes": 0, "blocked_seconds": None}
        reply = {"costs": costs, "others": ["floor"]}
    else:
        with open(os.environ["TURNS"], "a") as turns:
            turns.write("f" if arguments[0] else "ab"[is_patched])
        reply = 0.25 if arguments[0] else seconds
    print(json.dumps(reply), flush=True)
"""

FILES = {"modelcheck/cli.py": _CLI, "modelcheck/answers.py": _ANSWERS, "modelcheck/micro.py": _MICRO}
