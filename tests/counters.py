import torch._lazy.metrics


def count(name):
    return torch._lazy.metrics.counter_value(name) or 0


def compiles():
    return count("UncachedCompile"), count("KernelCompile")
