"""Writes sentences.npy: the vector of each line of sentences.txt, from ONNX Runtime and the tokenizers library.

It needs `pip install huggingface_hub onnxruntime 'tokenizers<1'`, and downloads 90 MB.
"""

from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
# What sentence-transformers reads of a line.
MAX_TOKENS = 256

if __name__ == "__main__":
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    vectors = []
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        ids = np.array([tokenizer.encode(line).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = network.run(None, inputs)[0][0].mean(axis=0)
        vectors.append(mean / np.linalg.norm(mean))
    np.save(Path(__file__).with_suffix(".npy"), np.stack(vectors))
