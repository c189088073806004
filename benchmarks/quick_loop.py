"""How much of a whole `test` one proof or one scenario takes, with a warm cache.

python benchmarks/quick_loop.py PIN PROOF SCENARIO PATCH [ROUNDS]
"""

import statistics
import subprocess
import sys
import time


def seconds(pin: str, words: list[str]) -> float:
    started = time.monotonic()
    subprocess.run(
        [sys.executable, "-m", "vllm_patchset", "test", "--pin", pin, *words], check=True, capture_output=True
    )
    return time.monotonic() - started


def main(pin: str, proof: str, scenario: str, patch: str, rounds: str = "3") -> None:
    parts = {"one proof": [proof], "one scenario": ["--scenario", scenario], "one patch": ["--patch", patch]}
    for words in ([], *parts.values()):  # Warms the cache.
        seconds(pin, words)
    ratios: dict[str, list[float]] = {name: [] for name in parts}
    for _ in range(int(rounds)):
        whole = seconds(pin, [])
        print(f"the whole test: {whole:.0f} s", flush=True)
        for name, words in parts.items():
            ratios[name].append(seconds(pin, words) / whole)
    for name, found in ratios.items():
        print(f"{name}: {statistics.median(found):.2f} of it ({min(found):.2f} to {max(found):.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
