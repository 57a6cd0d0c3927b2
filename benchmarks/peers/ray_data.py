"""Parquet to Parquet with Ray Data alone. benchmarks.bulk times this as a process.

python -m benchmarks.peers.ray_data KIND DIRECTORY INPUT OUTPUT BATCH_SIZE ACTORS THREADS

KIND is tutorial, onnx or cudnn.
DIRECTORY holds the exported network. All peers start Ray just as senti-ray does.
"""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.peers import networks

TUTORIAL_LENGTH = 500
WORDS = re.compile(r"\w+(?:'\w{1,2}\b)?|[^\w\s]")


class TutorialPeer:
    """torch fp32, a regular expression and a dict, every review cut or padded to one length."""

    def __init__(self, directory, batch_size, threads, length=TUTORIAL_LENGTH):
        import torch

        import senti_ray

        module = networks.build_module(senti_ray.load(directory))
        self.run, self.length = networks.make_torch_runner(module, torch.float32, threads), length
        vocabulary = json.loads(Path(directory, "vocabulary.json").read_bytes())
        self.ids = {token: token_id for token_id, token in enumerate(vocabulary, 1)}

    def __call__(self, batch):
        texts = (text.lower().replace("<br />", " ") for text in batch["text"])
        reviews = [[self.ids.get(w, 0) for w in WORDS.findall(t)[:TUTORIAL_LENGTH]] for t in texts]
        probabilities = self.run(*networks.pad_batch(reviews, self.length))
        return {**batch, "predicted": probabilities.argmax(1), "confidence": probabilities.max(1)}


class OnnxPeer:
    """ONNX Runtime int8 on length-sorted batches, with senti-ray's own tokenizer."""

    def __init__(self, directory, batch_size, threads):
        import senti_ray

        self.run = networks.make_onnx_runner(Path(directory, "int8.onnx").read_bytes(), threads)
        self.tokenizer, self.batch_size = senti_ray.load(directory).tokenizer, batch_size

    def __call__(self, table):
        encoded = self.tokenizer.encode(table["text"].combine_chunks())
        batches, order = networks.make_sorted_batches(encoded, self.batch_size)
        probabilities = np.concatenate([self.run(*batch) for batch in batches])[np.argsort(order)]
        return append_predictions(table, probabilities)


class CudnnPeer:
    """fp16 on length-sorted batches that are padded on the GPU. Without one, fp32 on the CPU."""

    def __init__(self, directory, batch_size, threads):
        import torch

        import senti_ray

        self.batch_size, self.device = batch_size, "cuda" if torch.cuda.is_available() else "cpu"
        self.dtype = torch.float16 if self.device == "cuda" else torch.float32
        self.module = networks.build_module(senti_ray.load(directory)).to(self.device, self.dtype)

    def __call__(self, table):
        import torch

        reviews = table["ids"].combine_chunks()
        lengths = reviews.value_lengths().to_numpy()
        order, outputs = np.argsort(lengths), []
        arrays = reviews.values.to_numpy(), reviews.offsets.to_numpy()[order], lengths[order]
        ids, starts, sizes = (torch.tensor(array, device=self.device) for array in arrays)
        with torch.inference_mode():
            for start in range(0, len(order), self.batch_size):
                rows = slice(start, start + self.batch_size)
                steps = torch.arange(lengths[order[rows][-1]], device=self.device)[:, None]
                padding = (steps >= sizes[rows]).to(self.dtype)[..., None] * -1e4
                outputs.append(
                    self.module(ids[(starts[rows] + steps).clamp(max=len(ids) - 1)], padding)
                )
        probabilities = torch.cat(outputs).float().cpu().numpy()[np.argsort(order)]
        return append_predictions(table.drop_columns("ids"), probabilities)


def append_token_ids(table, tokenizer):
    """Tokenize with senti-ray's tokenizer, so that only the inference differs."""
    encoded = tokenizer.encode(table["text"].combine_chunks())
    return table.append_column("ids", pa.LargeListArray.from_arrays(encoded.offsets, encoded.ids))


def append_predictions(table, probabilities):
    table = table.append_column("predicted", pa.array(probabilities.argmax(1)))
    return table.append_column("confidence", pa.array(probabilities.max(1)))


def main(kind, directory, source, output, batch_size, actors, threads):
    import ray.data

    import senti_ray
    from senti_ray.execution.cluster import connect

    peer, rows, batch_format = {
        "tutorial": (TutorialPeer, batch_size, "numpy"),
        "onnx": (OnnxPeer, 4096, "pyarrow"),
        "cudnn": (CudnnPeer, 16 * batch_size, "pyarrow"),
    }[kind]
    with connect(None) as cluster:
        # Actors that held every CPU would starve the listing, the read and the write.
        dataset = ray.data.read_parquet(source, num_cpus=0, concurrency=os.cpu_count())
        if kind == "cudnn":
            tokenizer = senti_ray.load(directory).tokenizer
            dataset = dataset.map_batches(
                append_token_ids,
                fn_args=[tokenizer],
                batch_size=None,
                batch_format=batch_format,
                num_cpus=0.5,
            )
        dataset.map_batches(
            peer,
            fn_constructor_args=[directory, batch_size, threads],
            batch_size=rows,
            batch_format=batch_format,
            compute=ray.data.ActorPoolStrategy(size=actors),
            num_cpus=threads * 0.4,
            num_gpus=(kind == "cudnn") * min(1, cluster.get_total_resources("GPU")) / actors,
        ).write_parquet(output, ray_remote_args={"num_cpus": 0.01})


if __name__ == "__main__":
    main(*sys.argv[1:5], *map(int, sys.argv[5:]))
