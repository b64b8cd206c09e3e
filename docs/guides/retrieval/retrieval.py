"""The steps and the objective of the retrieval guide."""

import csv
import json
from pathlib import Path

import bm25s
import numpy as np
import Stemmer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer


def read(folder, passages_of):
    def lines(name):
        return map(json.loads, Path(folder, name).read_text(encoding="utf-8").strip().split("\n"))

    grades = {}
    with open(Path(folder, "qrels", "test.tsv"), encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if int(row["score"]) > 0:
                grades.setdefault(row["query-id"], {})[row["corpus-id"]] = int(row["score"])
    queries = {each["_id"]: each["text"] for each in lines("queries.jsonl") if each["_id"] in grades}
    documents, texts = zip(
        *((each["_id"], text) for each in lines("corpus.jsonl") for text in passages_of(each)), strict=True
    )
    return {"queries": queries, "grades": grades, "documents": documents, "texts": list(texts)}


# Chunking: from the folder to passages.
def whole(folder):
    return read(folder, lambda each: [f"{each.get('title', '')} {each['text']}"])


def windows(folder, words):
    def cut(each):
        split = each["text"].split()
        return [" ".join(split[start : start + words]) for start in range(0, len(split), words)]

    return read(folder, cut)


def opening(folder):
    return read(folder, lambda each: [" ".join(each["text"].split()[:15])])


# Retrieval: for each query, the best passage of each of the 100 best documents.
def ranked(study, scores):
    hits = []
    for row in scores:
        best = {}
        for passage in np.argsort(-row, kind="stable")[:1000].tolist():
            best.setdefault(study["documents"][passage], passage)
        hits.append(list(best.values())[:100])
    return study | {"hits": hits}


def bm25(study, stem):
    options = {
        "stemmer": Stemmer.Stemmer("english") if stem else None,
        "return_ids": False,
        "show_progress": False,
    }
    index = bm25s.BM25()
    index.index(bm25s.tokenize(study["texts"], **options), show_progress=False)
    queries = bm25s.tokenize(list(study["queries"].values()), **options)
    return ranked(study, (index.get_scores(words or [""]) for words in queries))


def embedding(study, model):
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model)
    passages = encoder.encode(study["texts"], normalize_embeddings=True)
    return ranked(study, (passages @ each for each in encoder.encode(list(study["queries"].values()))))


def shared_words(study):
    words = CountVectorizer(binary=True)
    passages = words.fit_transform(study["texts"])
    return ranked(
        study, ((passages @ each.T).toarray().ravel() for each in words.transform(study["queries"].values()))
    )


# Reranking: the same hits in another order.
JUDGED = {}  # retrievers find many of the same pairs


def cross_encoder(study, model, depth):
    from sentence_transformers import CrossEncoder

    encoder, judged = CrossEncoder(model, max_length=128), JUDGED.setdefault(model, {})
    for query, hits in zip(study["queries"].values(), study["hits"], strict=True):
        pairs = {hit: (query, study["texts"][hit]) for hit in hits[:depth]}
        if new := [pair for pair in pairs.values() if pair not in judged]:
            judged.update(zip(new, encoder.predict(new), strict=True))
        hits[:depth] = sorted(pairs, key=lambda hit: -judged[pairs[hit]])
    return study


def feedback(study, top):
    """Pseudo-relevance feedback: TF-IDF similarity to the query plus the mean of its first hits."""
    words = TfidfVectorizer(stop_words="english", sublinear_tf=True)
    passages = words.fit_transform(study["texts"])
    for query, hits in zip(words.transform(study["queries"].values()), study["hits"], strict=True):
        wanted = query.toarray().ravel() + np.ravel(passages[hits[:top]].mean(axis=0))
        hits[:] = [hits[each] for each in np.argsort(-(passages[hits] @ wanted), kind="stable")]
    return study


def judge(study):
    def gain(grades):
        return sum(grade / np.log2(rank + 2) for rank, grade in enumerate(grades[:10]))

    ndcg, length = {}, {}
    for (name, query), hits in zip(study["queries"].items(), study["hits"], strict=True):
        grades = study["grades"][name]
        found = [grades.get(study["documents"][each], 0) for each in hits]
        ndcg[name] = gain(found) / gain(sorted(grades.values(), reverse=True))
        length[name] = "long" if len(query.split()) > 16 else "short"
    return {"ndcg": ndcg, "length": length}
