"""How much of a training step a PJRT device is busy, and what crosses to it and back."""

import argparse
import time

import lazuli
import torch
import torch._lazy.metrics as metrics
import transformers


def count(name: str) -> int:
    return metrics.counter_value(name) or 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="xla_cpu")
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--steps", type=int, default=6)
    options = parser.parse_args()
    lazuli.set_backend(options.backend)
    config = transformers.BertConfig(num_hidden_layers=options.layers)
    model = transformers.BertForSequenceClassification(config).train().to("lazy")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)

    def train(steps: int) -> None:
        for _ in range(steps):
            ids, labels = (
                torch.randint(30000, (options.batch, 128)),
                torch.arange(options.batch) % 2,
            )
            optimizer.zero_grad()
            model(ids.to("lazy"), labels=labels.to("lazy")).loss.backward()
            optimizer.step()
        torch.lazy.synchronize()

    train(3)
    compiling = count("CompileMicroseconds") / 1e6
    metrics.reset()
    begin = time.perf_counter()
    train(options.steps)
    step = (time.perf_counter() - begin) / options.steps
    busy = count("DeviceMicroseconds") / 1e6 / options.steps
    print(f"A step takes {step:.3f} s, {step / busy:.2f} times the device's {busy:.3f} s.")
    there, back = (count(f"Bytes{way}Device") // options.steps for way in ("To", "From"))
    print(f"It moves {there} bytes to the device, and {back} back.")
    late = count("UncachedCompile")
    print(f"The first three steps compile for {compiling:.0f} s, and the later ones {late} times.")


if __name__ == "__main__":
    main()
