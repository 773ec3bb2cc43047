"""Times ONNX Runtime on all-MiniLM-L6-v2. Each line of input is a JSON array of messages, and gets a line of JSON."""

import json
import sys
import time

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


def open_session(threads: int) -> onnxruntime.InferenceSession:
    """With 0, it takes a thread for each core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)


def measure(
    session: onnxruntime.InferenceSession, tokenizer: Tokenizer, texts: list[str]
) -> tuple[list[float], list[float]]:
    """The milliseconds from each text to its vector, and the last vector."""
    times = []
    for text in texts:
        start = time.perf_counter()
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        times.append(1000 * (time.perf_counter() - start))
    return times, vector.tolist()


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(128)
    default, single = open_session(0), open_session(1)
    for line in sys.stdin:
        texts = json.loads(line)
        # In this order, so that the threads of the first have stopped spinning when the caller measures its own.
        milliseconds, vector = measure(default, tokenizer, texts)
        on_one_thread, _ = measure(single, tokenizer, texts)
        print(json.dumps({"milliseconds": milliseconds, "on_one_thread": on_one_thread, "vector": vector}), flush=True)


if __name__ == "__main__":
    main()
