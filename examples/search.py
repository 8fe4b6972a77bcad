"""Finds the passages that answer a question, with two models of sentence-transformers."""

import argparse

import lazuli
from sentence_transformers import CrossEncoder, SentenceTransformer

PASSAGES = [
    "A compiler translates a program into machine code.",
    "Lapis lazuli is a deep blue stone, which painters ground into ultramarine.",
    "Sourdough rises because wild yeast ferments the flour.",
    "The sky is blue because air scatters short wavelengths most.",
    "Tides follow the pull of the moon and the sun.",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("question", nargs="?", default="Where did painters get their blue from?")
parser.add_argument("--device", default="lazy")
options = parser.parse_args()

encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device=options.device)
reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device=options.device)

question, passages = (
    encoder.encode(x, convert_to_tensor=True) for x in (options.question, PASSAGES)
)
nearest = [PASSAGES[i] for i in encoder.similarity(question, passages)[0].topk(3).indices.tolist()]
for found in reranker.rank(options.question, nearest, return_documents=True):
    print(f"{found['score']:6.2f} {found['text']}")
print(lazuli.report())
